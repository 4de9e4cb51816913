"""How often the verdicts are right, on drawn data with planted causes."""
