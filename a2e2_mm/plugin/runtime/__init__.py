"""The process around a detector: its stack, config, checkpoint and ranks."""
