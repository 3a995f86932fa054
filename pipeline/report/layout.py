"""Template filters that keep numbers and commands intact at any page width."""

import re
import shlex

from markupsafe import Markup, escape

from pipeline.report.count_tables import TextTable

# On a screen narrower than its breakpoint, a table shows each row as labelled lines. All lengths are in rem.
BREAKPOINTS = range(20, 77, 8)
_CHARACTER_WIDTH = 0.58  # of a digit in a wide font; bold letters are about a tenth wider
_CELL_PADDING = 1
_PAGE_MARGIN = 3  # including a scroll bar
_MAX_COMMAND_WIDTH = 90  # characters, which fit on A4 and on Letter paper
_MAX_UNBROKEN_LENGTH = 30  # characters, which fit on the narrowest screen


def choose_breakpoint(table: TextTable) -> int | None:
    """Return the smallest of BREAKPOINTS at which the longest word of each column fits, or None if none does."""

    def measure_words(text: str) -> int:
        return max(map(len, text.split()), default=0)

    column_lengths = (
        max([1.1 * measure_words(header), *map(measure_words, cells)])
        for header, *cells in zip(table.headers, *table.rows)
    )
    width = _PAGE_MARGIN + sum(_CELL_PADDING + _CHARACTER_WIDTH * length for length in column_lengths)
    return next((limit for limit in BREAKPOINTS if width <= limit), None)


def protect_words(text: str) -> Markup:
    """Escape `text`, and forbid a line break inside an option such as `--shrink` or a number such as `1e-05`."""
    words = re.split(r"(\s+)", text)
    return Markup("").join(
        Markup('<span class="word">{}</span>').format(word)
        if re.search(r"^--|.-\d", word) and len(word) <= _MAX_UNBROKEN_LENGTH
        else escape(word)
        for word in words
    )


def render_code_spans(text: str) -> Markup:
    """Escape `text`, and render each part between backticks as code."""
    parts = map(protect_words, text.split("`"))
    return Markup("").join(
        Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in enumerate(parts)
    )


def wrap_command(command: str) -> str:
    r"""Break a long shell command with backslashes, so that it still runs if it is copied from a printed page.

    >>> print(wrap_command(shlex.join(["pipeline", "refute", "a" * 70, "b c", "--shrink"])))  # doctest: +ELLIPSIS
    pipeline refute aaa...aaa \
      'b c' --shrink
    """
    lines = [""]
    for word in shlex.split(command):
        quoted = shlex.quote(word)
        if len(lines[-1]) + len(quoted) < _MAX_COMMAND_WIDTH:
            lines[-1] += quoted + " "
        elif len(quoted) < _MAX_COMMAND_WIDTH:
            lines.append(f"  {quoted} ")
        else:  # the shell joins quoted parts that only a line continuation separates
            step = _MAX_COMMAND_WIDTH - 20
            lines += [shlex.quote(word[start : start + step]) for start in range(0, len(word), step)]
            lines[-1] += " "
    return "\\\n".join(lines).rstrip()
