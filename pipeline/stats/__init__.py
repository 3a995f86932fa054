"""Sampling, fitting and statistical tests on data."""
