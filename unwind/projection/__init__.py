"""Call paths of one build, and what another build's verdicts would make of them."""
