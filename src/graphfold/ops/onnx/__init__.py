"""The ONNX standard's ops."""
