"""The consumers of TensorFlow graphs."""

NAMES = ["tensorflow", "portable"]
