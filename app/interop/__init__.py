"""The interfaces that other tools already speak."""
