"""The consumers of ONNX models."""

NAMES = ["onnxruntime", "portable"]
