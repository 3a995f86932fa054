"""Named random streams for studies. They are independent of the streams that generate the models."""

import hashlib

import numpy as np

from pipeline.generators.random_kernels import Stream


def get_stream_purpose(name: str) -> int:
    """Return the `purpose` with which a study initializes a stream in `random_kernels`.

    >>> get_stream_purpose("rows") == get_stream_purpose("rows") != get_stream_purpose("hidden")
    True
    """
    return Stream.STUDY.get_substream(int.from_bytes(hashlib.sha256(name.encode()).digest()[:7], "little"))


def make_model_rng(key: int, model: int, name: str) -> np.random.Generator:
    """Return a NumPy random generator that depends only on the arguments.

    Parameters
    ----------
    key : int
        The seed of the setting's random streams, `sample.key`.
    model : int
        The model's number.
    name : str
        A label for the purpose. Different labels give independent generators.

    Returns
    -------
    numpy.random.Generator

    Examples
    --------
    >>> first, same, other = (make_model_rng(1, index, "rows").random() for index in (7, 7, 8))
    >>> first == same != other
    True
    """
    # Use fixed-width words: NumPy concatenates the words of Python integers, so different seeds could collide.
    return np.random.default_rng(np.array([key, model, get_stream_purpose(name)], np.uint64).view(np.uint32))
