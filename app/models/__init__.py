"""Models: what to train, training it, and the trees that come of it."""
