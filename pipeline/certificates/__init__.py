"""Proof certificates: their format, their checker and their text. Nothing here searches or uses a solver."""
