"""Ops that are needless: copies, duplicates, casts and identities that hold for every value."""
