"""HTML fragments for `_repr_html_`. Every value is escaped unless it is an instance of `Html`."""

from collections.abc import Iterable
from html import escape
from itertools import islice

MAX_ROWS = 40
MAX_COLUMNS = 16
MAX_CELL_CHARACTERS = 300


class Html(str):
    """A string that contains markup and must not be escaped again."""


def _to_html(value: object) -> str:
    if isinstance(value, Html):
        return value
    text = str(value)
    ellipsis = "…" if len(text) > MAX_CELL_CHARACTERS else ""
    return escape(text[:MAX_CELL_CHARACTERS]) + ellipsis


def _render_row(tag: str, cells: Iterable[object]) -> str:
    visible_cells = list(islice(cells, MAX_COLUMNS + 1))
    if len(visible_cells) > MAX_COLUMNS:
        visible_cells[-1] = "…"
    return "<tr>" + "".join(f"<{tag}>{_to_html(cell)}</{tag}>" for cell in visible_cells) + "</tr>"


def render_table(headers: Iterable[object], rows: Iterable[Iterable[object]], caption: object = "") -> Html:
    """Render the first rows and columns of a table, with "…" for the rest. `rows` may be a lazy iterator.

    >>> render_table(["a<b"], [[1]])
    '<table><thead><tr><th>a&lt;b</th></tr></thead><tbody><tr><td>1</td></tr></tbody></table>'
    """
    visible_rows = list(islice(rows, MAX_ROWS + 1))
    if len(visible_rows) > MAX_ROWS:
        visible_rows[-1] = ["…"]
    title = f'<caption style="white-space: nowrap">{_to_html(caption)}</caption>' if caption else ""
    body = "".join(_render_row("td", row) for row in visible_rows)
    return Html(f"<table>{title}<thead>{_render_row('th', headers)}</thead><tbody>{body}</tbody></table>")


def stack_horizontally(*parts: object) -> Html:
    """Arrange parts from left to right, wrapping when the page is too narrow."""
    style = "display: flex; flex-wrap: wrap; gap: 0.5em 2em; align-items: flex-start"
    return Html(f'<div style="{style}">{stack_vertically(*parts)}</div>')


def stack_vertically(*parts: object) -> Html:
    """Arrange parts from top to bottom, omitting empty ones.

    >>> stack_vertically("x < y", "", Html("<b>z</b>"))
    '<div>x &lt; y</div><div><b>z</b></div>'
    """
    return Html("".join(f"<div>{_to_html(part)}</div>" for part in parts if part))
