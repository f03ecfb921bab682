"""Training cascades of regression trees."""
