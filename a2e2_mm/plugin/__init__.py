"""The only package that talks to MMEngine, MMDetection and MMRotate."""
