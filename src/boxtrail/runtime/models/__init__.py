"""Finding, caching and inspecting model files and TensorRT plans."""
