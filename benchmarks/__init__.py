"""Times graphfold beside other optimizers. Run `python -m benchmarks --help` from the project's folder."""
