"""Render a matplotlib figure as a reproducible image file or as inline SVG."""

import io
import re
import warnings
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

_MAX_DPI = 200
_MAX_PIXELS = 40e6
_RC_PARAMS: Any = {"svg.fonttype": "none", "svg.hashsalt": "pipeline", "pdf.fonttype": 42}
_OMITTED_METADATA: dict[str, Any] = {
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
    "pdf": {"CreationDate": None},
}


def render_figure(figure: Figure, image_format: str) -> bytes:
    """Return the content of an image file. It has no timestamp, and in SVG and PDF its text is selectable."""
    buffer = io.BytesIO()
    dpi = min(_MAX_DPI, np.sqrt(_MAX_PIXELS / figure.get_size_inches().prod()))
    with rc_context(_RC_PARAMS), warnings.catch_warnings():
        if image_format == "svg":
            warnings.filterwarnings("ignore", "Glyph")  # A browser takes missing glyphs from other fonts.
        figure.savefig(buffer, format=image_format, dpi=dpi, metadata=_OMITTED_METADATA.get(image_format))
    return buffer.getvalue()


def render_inline_svg(figure: Figure, css_colors: dict[str, str]) -> str:
    """Return a transparent `<svg>` element. `css_colors` maps hexadecimal colours to the CSS values to use instead."""
    markup = "<svg" + render_figure(figure, "svg").decode().partition("<svg")[2]
    markup = re.sub(r'<g id="[\w.]+">', "<g>", markup)  # IDs would collide on a page with several figures.
    markup = re.sub(r'(?s)<defs>\s*<style.*?</defs>|<path [^>]*"fill: #ffffff"/>', "", markup)
    color_inside_tag = r"#[0-9a-f]{6}(?=[^<>]*>)"
    return re.sub(color_inside_tag, lambda match: css_colors.get(match[0], match[0]), markup)
