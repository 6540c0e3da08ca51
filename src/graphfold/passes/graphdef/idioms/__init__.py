"""What TensorFlow's Python layers spell out at length, and one op or none does as well."""
