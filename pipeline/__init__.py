"""Exact experiments on conditional independence in Bayesian networks and belief functions."""

import lazy_loader

from pipeline.utils import digest as _digest  # noqa: F401 (it records which code is loaded, so it must come first)

__version__ = "0.3.0.dev0"

# The names in __init__.pyi load on first use, so that `pipeline --help` imports neither numba nor Dask.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
