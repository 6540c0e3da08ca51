"""Shape arithmetic, rebuilt from its symbolic value."""
