"""Are the verdicts right on real images? A remedy is right if doing it works."""
