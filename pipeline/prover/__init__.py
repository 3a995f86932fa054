"""Proves or refutes a formula for all finite models. `decide.py` runs the methods that the other modules implement."""
