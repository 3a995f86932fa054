"""Polylines and rounded rectangles. All lengths are in points."""

from typing import Any

import numpy as np

Points = np.ndarray[Any, np.dtype[np.float64]]  # Shape (point count, 2), or (2,) for one point.

CORNER_RADIUS = 13.0
_CLIP_STEP = 0.25


def compute_outline(center: Points, half_size: Points, outset: float = 0) -> Points:
    """Return the closed border of a rounded rectangle, enlarged by `outset` on every side."""
    angles = np.linspace(0, np.pi / 2, 17) + np.pi / 2 * np.arange(4)[:, None]
    arcs = (CORNER_RADIUS + outset) * np.stack([np.cos(angles), np.sin(angles)], axis=2)
    arc_centers = center + (half_size - CORNER_RADIUS) * np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])
    points = (arc_centers[:, None] + arcs).reshape(-1, 2)
    return np.vstack([points, points[:1]])


def _compute_arc_lengths(polyline: Points) -> Points:
    """Return the length of a polyline up to each of its vertices."""
    return np.concatenate([[0], np.linalg.norm(np.diff(polyline, axis=0), axis=1).cumsum()])


def interpolate_points(polyline: Points, distances: Any) -> Points:
    """Return the points at the given distances from the start of a polyline."""
    arc_lengths = _compute_arc_lengths(polyline)
    return np.column_stack([np.interp(distances, arc_lengths, polyline[:, axis]) for axis in (0, 1)])


def trim_start(polyline: Points, length: float) -> Points:
    """Return a polyline without its first `length` points of arc length."""
    remaining_vertices = polyline[_compute_arc_lengths(polyline) > length + 1e-6]
    return np.vstack([interpolate_points(polyline, [length]), remaining_vertices])


def clip_start(polyline: Points, center: Points, half_size: Points) -> Points:
    """Return the part of a polyline after it leaves the rounded rectangle in which it starts."""
    distances = np.arange(0, 2 * half_size.sum(), _CLIP_STEP)
    offsets = abs(interpolate_points(polyline, distances) - center) - (half_size - CORNER_RADIUS)
    is_outside = np.linalg.norm(offsets.clip(0), axis=1) > CORNER_RADIUS
    return trim_start(polyline, distances[np.argmax(is_outside)])
