"""Scales, shifts and batch norms, moved into weights."""
