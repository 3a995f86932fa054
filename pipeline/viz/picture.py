"""The public drawing object. It imports matplotlib and Graphviz only when it is rendered."""

from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import InputError
from pipeline.utils.introspection import hide_attributes
from pipeline.utils.notebook import Html
from pipeline.viz.annotated_graph import AnnotatedGraph

if TYPE_CHECKING:
    from matplotlib.figure import Figure

IMAGE_FORMATS = ("svg", "pdf", "png")
LEGEND = "x has a thick border, y a double one, and z is shaded. The ball takes the thick edges and stops at a bar."


def get_image_format(path: str | PathLike[str]) -> str:
    """Return the image format for the suffix of `path`."""
    image_format = Path(path).suffix.lower()[1:]
    if image_format not in IMAGE_FORMATS:
        raise InputError(f"{path}: the name of a drawing must end in .svg, .pdf or .png")
    return image_format


@hide_attributes(
    "active_edges",
    "blocked_steps",
    "caption",
    "directed_edges",
    "edges",
    "nodes",
    "observed",
    "undirected_edges",
    "x",
    "y",
)
class Picture(AnnotatedGraph):
    """A drawing of a graph, as `pipeline.draw` returns it. A notebook displays it as SVG."""

    def figure(self) -> "Figure":
        """Draw the picture on a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            A figure that the caller may modify. One data unit is one point.
        """
        from pipeline.viz.plotting import plot_graph

        return plot_graph(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the picture to a file.

        Parameters
        ----------
        path
            The file to create or replace. Its name must end in `.svg`, `.pdf` or `.png`.
        """
        from pipeline.viz.rendering import render_figure

        image_format = get_image_format(path)
        Path(path).write_bytes(render_figure(self.figure(), image_format))

    def svg(self) -> Html:
        """Render the picture for a web page.

        Returns
        -------
        str
            An `<svg>` element. It inherits the text colour of the page, so it also works in dark mode.
        """
        from pipeline.viz.plotting import CSS_COLORS
        from pipeline.viz.rendering import render_inline_svg

        markup = render_inline_svg(self.figure(), CSS_COLORS).removeprefix("<svg")
        label = escape(self.caption or f"A graph of {len(self.nodes):,} nodes")
        return Html(f'<svg role="img" aria-label="{label}" style="max-width: 100%; height: auto"{markup}')

    def _repr_html_(self) -> Html:
        return self.svg()
