"""Drawn airfields with planted causes, and a detector small enough to train on a CPU."""
