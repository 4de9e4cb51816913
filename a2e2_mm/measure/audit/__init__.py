"""The label audit's three searches: for wrong classes, missing labels and loose boxes."""
