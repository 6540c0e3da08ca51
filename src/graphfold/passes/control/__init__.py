"""Conditionals, loops and calls."""
