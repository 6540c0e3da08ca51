"""The graph that both formats are read into."""
