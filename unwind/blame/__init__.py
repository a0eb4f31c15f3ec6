"""Works out each sample's outcome, who is to blame, and what a rebuild would change."""
