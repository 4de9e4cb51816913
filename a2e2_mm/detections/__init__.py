"""Detections against the truth: overlap, one-to-one matching, confusion and AP."""
