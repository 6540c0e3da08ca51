"""The consumers of ONNX models."""

NAMES = ["onnxruntime", "openvino", "opencv4", "opencv5", "mnn", "ncnn", "tract", "portable"]
