"""Frames of variables, and statements about them."""
