"""Convert a probability table to an xarray DataArray."""

import numpy as np
import xarray as xr

from pipeline.belief.assignment import Assignment
from pipeline.errors import InputError
from pipeline.probability.marginal import Marginal
from pipeline.variables.answers import Answers


def to_xarray(marginal: Marginal | Assignment | Answers) -> xr.DataArray:
    """Convert a probability table to a DataArray.

    Parameters
    ----------
    marginal : Marginal, Assignment or Answers
        A marginal of a network, a Bayesian assignment, or the result of `ask`.

    Returns
    -------
    xarray.DataArray
        The probabilities, with a dimension for each variable and its states as the coordinate.
        The answers of a belief model have a further dimension, `measure`.
    """
    if not isinstance(marginal, Marginal | Assignment | Answers):
        hint = "; pass model.marginal(variables) or model.ask(variables)" if hasattr(marginal, "ask") else ""
        raise InputError(f"marginal must be a Marginal, an Assignment or Answers, got {type(marginal).__name__}{hint}")
    frame = marginal.frame
    coordinates = {name: list(states) for name, states in frame.items()}
    if isinstance(marginal, Marginal):
        values = marginal.values
    elif isinstance(marginal, Answers):
        values = marginal.to_pandas().to_numpy()
        if len(marginal.columns) > 1:
            dimension = "measure"
            while dimension in coordinates:
                dimension += "_"
            coordinates[dimension] = list(marginal.columns)
        values = values.reshape(list(map(len, coordinates.values())))
    elif marginal.is_bayesian:
        values = np.zeros(frame.sizes)
        for (point,), mass in marginal.focal_sets.items():
            values.flat[frame.encode_point(point)] = mass
    else:
        raise InputError("marginal is not a probability table: an assignment's focal sets must be single points")
    return xr.DataArray(values, coordinates, list(coordinates), name="p")
