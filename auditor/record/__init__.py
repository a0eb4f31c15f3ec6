"""Makes recordings, and packs them."""
