"""Generated graphs and damaged files, to find graphfold's faults before its users do. See docs/verification.md."""
