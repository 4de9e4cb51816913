"""From quantities to verdicts: the signs that rules read, the rules, and their wording."""
