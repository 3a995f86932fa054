"""Draw the graph of any model."""

from dataclasses import replace
from os import PathLike
from typing import Any

from pipeline.errors import InputError
from pipeline.utils.arguments import validate_arguments
from pipeline.viz.picture import Picture


@validate_arguments()
def draw(model: Any, statement: Any = None, to: str | PathLike[str] | None = None, caption: bool = True) -> Picture:
    """Draw the graph of a model, optionally with the result of Bayes-ball for a statement.

    Parameters
    ----------
    model
        A network, generating sequence or graph, or the result of `learn_structure`.
    statement
        A statement such as `"a _|_ b | c"`. The given nodes are shaded. If the two sides are connected, a shortest
        path of the ball is highlighted. Otherwise all edges that it traverses are highlighted, and bars show
        where it stops.
    to
        A file to write, whose name ends in `.svg`, `.pdf` or `.png`.
    caption
        Whether to print the statement and the graph's verdict below the graph.

    Returns
    -------
    Picture
        The drawing. A notebook displays it, and its method `figure` returns a matplotlib figure.

    Examples
    --------
    >>> from pipeline import Dag
    >>> picture = draw(Dag([("a", "b"), ("c", "b")]), "a _|_ c")
    >>> picture.caption, set(picture.active_edges), set(picture.blocked_steps)
    ('a ⊥ c: separated', {('a', 'b')}, {('b', 'c')})
    """
    if not hasattr(model, "graph") or not hasattr(model.graph, "check_all"):
        raise InputError(
            f"model must be a network, generating sequence or graph, got {type(model).__name__}; "
            "read a file with read_model, or convert another library's graph with from_networkx"
        )
    picture = (model if hasattr(model, "build_picture") else model.graph).build_picture(statement)
    if not caption:
        picture = replace(picture, caption="")
    if to is not None:
        picture.save(to)
    return picture
