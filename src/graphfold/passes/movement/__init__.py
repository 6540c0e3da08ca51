"""Runs of ops that move data, made shorter."""
