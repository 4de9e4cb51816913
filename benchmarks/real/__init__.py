"""Small detectors on three real sets, with planted causes. Several benchmarks share them."""
