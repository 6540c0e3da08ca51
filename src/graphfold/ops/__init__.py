"""What ops mean: families written once, and a table per format that maps native ops to them."""
