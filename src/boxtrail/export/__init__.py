"""Converting model files: weights to ONNX, and ONNX to FP16, INT8 or a TensorRT plan."""
