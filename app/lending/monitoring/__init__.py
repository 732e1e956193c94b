"""How a deployment fares: its volume, its drift, and how its loans were repaid."""
