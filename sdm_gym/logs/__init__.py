"""Logs of a plant, as people keep them, read into the arrays that a learner takes."""
