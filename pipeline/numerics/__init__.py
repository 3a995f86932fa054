"""Rational numbers, residues, SIMD operations, error bounds, and the configuration and cache of numba."""
