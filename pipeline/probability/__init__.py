"""Bayesian networks and the verdict `independent`."""
