"""Measures graphfold beside other optimizers. Run `scripts/benchmark --help`."""
