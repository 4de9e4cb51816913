"""What a run stores, so that a diagnosis can be redone without the model."""
