"""Chooses the layouts of whole regions at once."""
