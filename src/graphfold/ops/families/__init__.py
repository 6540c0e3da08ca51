"""Op families. Passes are written against these classes and never against a format's op names."""
