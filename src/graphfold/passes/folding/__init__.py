"""Ops on constants, computed beforehand."""
