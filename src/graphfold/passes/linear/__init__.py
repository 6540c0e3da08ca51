"""Linear ops merge, commute and regroup, where the one cost says that it pays."""
