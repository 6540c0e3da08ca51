"""Conditionals and loops made of Switch and Merge nodes, and control edges."""
