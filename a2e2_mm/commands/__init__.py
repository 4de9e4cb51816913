"""The work of each command, as a function."""
