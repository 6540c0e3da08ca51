"""TensorFlow's ops, as members of the families."""
