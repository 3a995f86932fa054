"""Reads and validates configs, and loads the studies that they name."""
