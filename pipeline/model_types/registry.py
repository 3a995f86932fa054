"""The registry of model types. To add a type, define its record and list it here."""

from typing import Any

from pipeline.model_types.interface import ModelType
from pipeline.model_types.networks import NETWORKS
from pipeline.model_types.sequences import SEQUENCES

MODEL_TYPES = {"networks": NETWORKS, "sequences": SEQUENCES}


def get_model_type(model: Any) -> ModelType:
    """Return the model type of a network or a generating sequence."""
    return next(kind for kind in MODEL_TYPES.values() if isinstance(model, kind.model))
