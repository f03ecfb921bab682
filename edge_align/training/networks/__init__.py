"""Training networks. Adaptation uses `deployed`, `gram_prior` and `settings`, so those must not need PyTorch."""
