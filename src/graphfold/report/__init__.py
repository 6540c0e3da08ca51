"""Telling the user what was done: as an object, in the terminal, as JSON and as a page."""
