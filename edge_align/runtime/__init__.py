"""Running models: a thin binding over the kernels, and the ONNX Runtime and TFLite back ends."""
