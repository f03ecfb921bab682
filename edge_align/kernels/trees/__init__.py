"""The engine for cascades of regression trees."""
