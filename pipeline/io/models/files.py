"""Read and write model files. The content selects the format for reading, and the suffix for writing."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

from pipeline.belief.assignment import Assignment
from pipeline.belief.sequence import GeneratingSequence
from pipeline.errors import InputError, error_context
from pipeline.graphs.dag import Dag
from pipeline.io.models.registry import FORMATS, Format, detect_format
from pipeline.io.models.xml_elements import find_declared_encoding
from pipeline.io.text import decode_text, read_bytes, write_text
from pipeline.probability.network import Network
from pipeline.utils.arguments import validate_arguments

Model = Network | GeneratingSequence

_GENERIC_SUFFIXES = ("", ".txt")
_DATA_SUFFIXES = (".csv", ".tsv")


def _make_unsupported_error(file_format: Format) -> InputError:
    return InputError(f"the format {file_format.name} is not supported; {file_format.hint}")


def _get_suffix(path: str | PathLike[str]) -> str:
    """Return the lower-case suffix of a path, ignoring a compression suffix."""
    return Path(re.sub(r"\.(gz|bz2)$", "", Path(path).name)).suffix.lower()


def has_model_suffix(path: str | PathLike[str]) -> bool:
    """Return whether the suffix of `path` belongs to a model format, and not also to data files."""
    suffix = _get_suffix(path)
    return suffix not in _DATA_SUFFIXES and any(suffix in file_format.suffixes for file_format in FORMATS)


def read_model_text(path: str | PathLike[str]) -> str:
    """Return the decompressed and decoded text of a model file, for `parse_model`."""
    data = read_bytes(path)
    with error_context(str(path)):
        try:
            return decode_text(data)
        except InputError:
            if encoding := find_declared_encoding(data):
                return decode_text(data, encoding)
            for file_format in FORMATS:
                if not file_format.read and _get_suffix(path) in file_format.suffixes:
                    raise _make_unsupported_error(file_format) from None
            raise


def parse_model(text: str, rule: str | None = None, exact: bool = False) -> Any:
    """Parse the text of a model file. See `read_model` for the parameters."""
    if not text.strip():
        raise InputError("the file is empty")
    file_format = detect_format(text)
    if not file_format.read:
        raise _make_unsupported_error(file_format)
    try:
        model = file_format.read(text, rule) if file_format.accepts_rule else file_format.read(text)
    except RecursionError:
        raise InputError("the brackets are nested too deeply") from None
    return model.literally() if exact else model


@validate_arguments()
def read_model(path: str | PathLike[str], rule: str | None = None, exact: bool = False) -> Model | Dag:
    """Read a network, generating sequence or graph from a file.

    Parameters
    ----------
    path
        The file. Its content determines the format. It is decompressed if its name ends in `.gz` or `.bz2`.
    rule
        The composition rule to use instead of the one in a generating sequence's file.
    exact
        If true, treat every number as exact, even one that looks like the result of floating-point arithmetic.

    Returns
    -------
    Network, GeneratingSequence or Dag
        The model, or a `Dag` if the file has a graph without numbers.

    Raises
    ------
    InputError
        If the file is unreadable, invalid or in an unsupported format.
    """
    text = read_model_text(path)
    with error_context(str(path)):
        return parse_model(text, rule, exact)


def _get_default_format(model: Model | Dag) -> Format:
    candidates = [file_format for file_format in FORMATS if isinstance(model, file_format.model_types)]
    if not candidates:
        raise InputError(f"model must be a network, generating sequence or graph, got {type(model).__name__}")
    return candidates[-1]


def serialize_model(model: Model | Dag) -> str:
    """Serialise a network as BIF, a generating sequence as JSON, and a graph as DOT."""
    return _get_default_format(model).write(model)  # type: ignore[misc]


def get_default_suffix(model: Model | Dag) -> str:
    """Return the file suffix of the format that `serialize_model` uses."""
    return _get_default_format(model).suffixes[0]


def _is_suffix_of(model_types: tuple[type, ...], path: str | PathLike[str]) -> bool:
    return any(_get_suffix(path) in entry.suffixes for entry in FORMATS if entry.model_types == model_types)


def is_network_path(path: str | PathLike[str]) -> bool:
    """Return whether the suffix of `path` selects a format that stores only networks."""
    return _is_suffix_of((Network,), path)


def select_output_format(model: Model | Dag, path: str | PathLike[str]) -> Format:
    """Return the format for the suffix of `path`. Raise InputError if it cannot represent `model`."""
    default_format = _get_default_format(model)
    requested_suffix = _get_suffix(path)
    if requested_suffix in _GENERIC_SUFFIXES:
        return default_format
    formats_by_suffix = {
        extension: file_format
        for file_format in reversed(FORMATS)
        if isinstance(model, file_format.model_types)
        for extension in file_format.suffixes
    }
    if requested_suffix not in formats_by_suffix:
        raise InputError(
            f"{path}: a {type(model).__name__} cannot be written as {requested_suffix}; "
            f"end the name in {', '.join(formats_by_suffix)}"
        )
    return formats_by_suffix[requested_suffix]


@validate_arguments()
def write_model(model: Model | Dag | Assignment, path: str | PathLike[str]) -> None:
    """Write a model to a file, from which `read_model` restores it exactly. DOT stores only the graph.

    Parameters
    ----------
    model
        A network, generating sequence or graph. An assignment is written as a sequence with one component.
    path
        The file to create or replace. Its suffix selects the format: `.bif`, `.xml`, `.xmlbif` or `.bifxml` for a
        network, `.json` for a sequence, and `.dot` or `.gv` for the graph of any model. A network or sequence is
        converted to the other type if the suffix asks for it.

    Raises
    ------
    InputError
        If the format cannot represent the model.
    Undefined
        If the suffix asks for a network, and the joint of the sequence is not Bayesian.
    """
    model = GeneratingSequence([model]) if isinstance(model, Assignment) else model
    if isinstance(model, GeneratingSequence) and is_network_path(path):
        model = model.to_network()
    elif isinstance(model, Network) and _is_suffix_of((GeneratingSequence,), path):
        model = model.to_sequence()
    write_text(path, select_output_format(model, path).write(model))  # type: ignore[misc]
