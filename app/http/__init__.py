"""What the routes of every feature share: the key check, limits and problem responses."""
