"""Training networks, and adapting them to a camera. Only the modules that say so need PyTorch."""
