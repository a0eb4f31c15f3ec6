"""The difference between two Results, and its formats."""
