"""Training and adapting cascades of regression trees."""
