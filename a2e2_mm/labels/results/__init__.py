"""Saved detections: one file for each family of formats, and their pairing with the labels."""
