"""Transposes that meet, or that lie close enough to be seen together."""
