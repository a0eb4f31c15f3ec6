"""The effect on samples: each one's outcome, who is to blame, and what a rebuild would change."""
