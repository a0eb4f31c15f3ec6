"""Has one file per rule."""
