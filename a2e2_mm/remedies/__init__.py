"""From verdicts to configs that act on them, and from two runs to whether that worked."""
