"""Reads and writes data files and tables."""
