"""Plant wrong labels in real sets before training, and see who finds them."""
