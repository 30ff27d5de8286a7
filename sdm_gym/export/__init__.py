"""A greedy policy apart from its learner: as C source, or as a few arrays. All in plain NumPy."""
