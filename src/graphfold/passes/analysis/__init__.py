"""What several rules need to know of a graph. There are no rules here."""
