"""Reads and writes model files and data files."""
