"""The worklist driver, and the Rewriter through which rules edit a graph."""
