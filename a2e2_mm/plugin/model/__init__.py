"""What we read from a detector: its classifier, its curvature and its detections."""
