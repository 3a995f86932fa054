"""Graphs, separation by Bayes-ball, and plans for variable elimination."""
