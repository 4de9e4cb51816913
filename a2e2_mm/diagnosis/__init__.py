"""From measurements to a diagnosis: the rules, the result and its wording."""
