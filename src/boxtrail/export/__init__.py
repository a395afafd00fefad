"""Files to files: weights to ONNX, and ONNX to FP16."""
