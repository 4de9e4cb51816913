"""What diagnosis costs, each figure beside its peer from the same run."""
