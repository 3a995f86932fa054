"""Drawings of graphs, as image files and as SVG for notebooks."""
