"""The consumers of TensorFlow graphs."""

NAMES = ["tensorflow", "tflite", "tf2onnx", "opencv4", "portable"]
