"""Gathers the call paths of one build, and says what another build's verdicts would make of them."""
