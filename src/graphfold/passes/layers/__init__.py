"""Convolutions, pools and products that do the same with less."""
