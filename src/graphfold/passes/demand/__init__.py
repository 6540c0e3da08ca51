"""Computes only what is read: a Slice or Gather moves towards the inputs, through the ops that carry its axis."""
