"""Belief functions: assignments, their operators and the criteria of independence."""
