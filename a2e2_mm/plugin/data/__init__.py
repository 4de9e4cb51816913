"""A config's datasets as annotations, and the datasets that we add to MMEngine."""
