"""Derivations in fractions for one model, and shrinking of examples."""
