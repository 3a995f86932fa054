"""Text for sets of points, and the error and the note for an operator that is undefined."""

import logging
from collections.abc import Sequence
from fractions import Fraction

from pipeline.belief.batch import Assignments, Obstacle
from pipeline.errors import Undefined
from pipeline.numerics.exact_fallback import ExactArithmeticRequired
from pipeline.numerics.rationals import format_fraction
from pipeline.variables.frame import Frame

_MAX_SHOWN_POINTS = 32


def format_set(frame: Frame, point_indices: Sequence[int], max_points: int = _MAX_SHOWN_POINTS) -> str:
    """Format the first `max_points` of `point_indices` as a set, such as `{(a, 0), (b, 1)}`."""
    points = [", ".join(frame.decode_point(index)) for index in point_indices[:max_points]]
    items = [f"({point})" if len(frame) > 1 else point for point in points]
    if len(point_indices) > max_points:
        items.append(f"… {len(point_indices):,} in all")
    return "{" + ", ".join(items) + "}"


def format_obstacle(obstacle: Obstacle, frame: Frame) -> str:
    """Format the reason why an operator is undefined, with the names in `frame`."""
    if obstacle.witness is None:
        return obstacle.reason
    witness = obstacle.witness.to_minimal_space()
    subframe = frame.select_variables(frame.names[v] if isinstance(v, int) else v for v in witness.space.variables)
    points = f"{format_set(subframe, witness.space.unpack(witness.sets[0]))} of ({', '.join(subframe)})"
    return obstacle.reason.format(set=points, mass=format_fraction(Fraction(witness.masses.get_value(0))))


def ensure_defined(batch: Assignments, rule: str, frame: Frame) -> Assignments:
    """Return `batch`, or raise Undefined if it has an obstacle. The message needs the witness in fractions."""
    if (obstacle := batch.obstacle) is None:
        return batch
    if obstacle.witness is not None and obstacle.witness.masses.fractions is None:
        raise ExactArithmeticRequired
    location = "" if obstacle.component is None else f" at component {obstacle.component + 1}"
    raise Undefined(f"the rule {rule!r} is undefined{location}: {format_obstacle(obstacle, frame)}")


def warn_adjusted(rule: str) -> None:
    """Log that an operator gave a result although it is undefined on the numbers as given."""
    message = "note: the rule %r is defined here only up to rounding; masses within rounding of zero are dropped"
    logging.getLogger("pipeline").warning(message, rule)
