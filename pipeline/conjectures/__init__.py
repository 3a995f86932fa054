"""Formulas about conditional independence, their evaluation, and independence structures."""
