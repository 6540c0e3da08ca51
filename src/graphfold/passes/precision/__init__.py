"""--float16: which nodes can do with half precision, and the Casts between them and the rest."""
