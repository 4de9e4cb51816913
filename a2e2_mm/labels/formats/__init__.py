"""One file for each family of label formats."""
