"""Moves as few bytes through Transposes as possible."""
