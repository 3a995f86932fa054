"""Read the Bayesian Interchange Format (BIF), in the dialects that common programs write."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NoReturn

from pipeline.errors import InputError, error_context
from pipeline.io.models.network_builder import NetworkBuilder, reject_node
from pipeline.io.models.portable import restore_network
from pipeline.io.models.tokens import format_line_number, unquote_name
from pipeline.probability.network import Network
from pipeline.probability.table import Table, describe_row, read_table
from pipeline.variables.frame import get_variable_indices, normalize_name

_QUOTED = r'"(?:[^"\\\n]|\\.)*+"'
# Two slashes inside a word, as in a//b or http://, do not start a comment.
_COMMENT = re.compile(rf"{_QUOTED}|/(?:(?<![^\s;{{}}(),|\]\d]/)/[^\n]*|/(?!\S)[^\n]*|\*(?s:.*?)(\*/|\Z))")
_TEXT = rf'(?:{_QUOTED}|[^"{{}}%s]++)*+'
_BLOCK_START = re.compile(rf"(network|variable|probability)\b({_TEXT % ';'})\{{", re.IGNORECASE)
_PROPERTY = re.compile(rf"property\b(?:{_QUOTED}|[^;\n])*+(?:;|(?:{_QUOTED}|[^;{{}}])*+;)", re.IGNORECASE)
_DISCRETE_TYPE = re.compile(rf"type\s+discrete\s*(?:\[\s*(\d{{1,9}})\s*\])?\s*\{{({_TEXT % ''})\}}", re.IGNORECASE)
_CONTINUOUS_TYPE = re.compile(r"type\s+continuous\b", re.IGNORECASE)
# A state such as (0, 150] or [0;1[ contains a separator and unbalanced brackets.
_INTERVAL = r'[(\[\]] ?(?:[-+−\d.∞]|[Ii]nf)[^()\[\]{}"\n]*+[)\[\]]'
_ROW_LABELS = rf'(?:[^"(){{}};\[\]]++|{_QUOTED}|{_INTERVAL}|[\[\]]|\([^(){{}};]*+\))*+'
_ROW = re.compile(rf"(?:\(({_ROW_LABELS})\)|(table|default)\b)([^;{{}}()]*+)(?:;[\s;]*|(?=\}}))", re.IGNORECASE)
_SEPARATORS = re.compile(r"[\s;]*")
_SPACE_SEPARATED_NAME = re.compile(rf'{_QUOTED}|(?:{_INTERVAL}|[^\s",])++')
_COMMA_SEPARATED_NAME = re.compile(rf'{_QUOTED}|(?=[^\s",])(?:{_INTERVAL}|[^",])++')
_NODE_AND_PARENTS = re.compile(rf'((?:{_QUOTED}|[^"|])*+)\|?(.*)', re.DOTALL)
_SIMPLE_NAME = re.compile(r"[\w.+-]+")
_EXPECTED_CONTENT = {
    "network": "a property or '}'",
    "variable": "'type discrete [n] {…}', a property or '}'",
    "probability": "a row that ends in ';', a property or '}'",
}


def read_bif(text: str) -> Network:
    """Parse a BIF text."""
    return restore_network(_Parser(text).parse_network(), text)


@dataclass
class _ProbabilityBlock:
    """The unparsed content of a probability block.

    A labelled row is (offset, parent states, numbers). A keyword row is (offset, "table" or "default", numbers).
    """

    offset: int
    header: str
    labelled_rows: list[tuple[int, str, str]] = field(default_factory=list)
    keyword_rows: list[tuple[int, str, str]] = field(default_factory=list)


class _Parser:
    """A two-pass parser. Tables are built after all blocks are read, since variables may be declared last."""

    def __init__(self, text: str) -> None:
        self.text = _COMMENT.sub(_remove_comment, text) if "//" in text or "/*" in text else text
        self.builder = NetworkBuilder("probability block")
        self.blocks: list[_ProbabilityBlock] = []

    def parse_network(self) -> Network:
        offset = 0
        while (offset := self.skip_separators(offset)) < len(self.text):
            offset = self.parse_block(offset)
        for block in self.blocks:
            with error_context(self.format_location(block.offset)):
                name, *parents = self.parse_family(block.header)
            self.builder.tables[name] = self.build_table(block, name, parents)
        return self.builder.build()

    @cached_property
    def _newline_offsets(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self.text)]

    def format_location(self, offset: int) -> str:
        return f"line {bisect_left(self._newline_offsets, offset) + 1}"

    def raise_error(self, offset: int, cause: str) -> NoReturn:
        raise InputError(f"{self.format_location(offset)}: {cause}")

    def raise_unexpected(self, offset: int, expected: str) -> NoReturn:
        if self.text.find("}", offset) < 0 and _BLOCK_START.search(self.text, 0, offset):
            self.raise_error(len(self.text.rstrip()), f"the file is cut off; expected {expected}")
        actual = self.text[offset : offset + 40].partition("\n")[0]
        self.raise_error(offset, f"expected {expected}, got {actual!r}")

    def skip_separators(self, offset: int) -> int:
        return _SEPARATORS.match(self.text, offset).end()  # type: ignore[union-attr]

    def parse_block(self, start: int) -> int:
        """Parse the block at offset `start`, and return the offset after it."""
        text = self.text
        opening = _BLOCK_START.match(text, start)
        if not opening:
            self.raise_unexpected(start, "a network, variable or probability block")
        block_type = opening[1].lower()
        header = opening[2].strip()
        offset = opening.end()
        if block_type == "probability":
            self.blocks.append(_ProbabilityBlock(start, header))
        needs_type = block_type == "variable"
        if needs_type and not header:
            self.raise_error(offset, "a variable has no name")
        name = _parse_name(header) if needs_type else ""
        while not text.startswith("}", offset := self.skip_separators(offset)):
            if block_type == "probability" and (match := _ROW.match(text, offset)):
                offset = self.collect_rows(match)
            elif needs_type and (match := _DISCRETE_TYPE.match(text, offset)):
                self.add_variable(self.format_location(start), name, match)
                offset = match.end()
                needs_type = False
            elif needs_type and _CONTINUOUS_TYPE.match(text, offset):
                reject_node(self.format_location(offset), name, "continuous")
            elif match := _PROPERTY.match(text, offset):
                offset = match.end()
            elif block_type == "network" and _BLOCK_START.match(text, offset):
                offset = self.parse_block(offset)
            else:
                self.raise_unexpected(offset, _EXPECTED_CONTENT[block_type])
        if needs_type:
            self.raise_error(start, f"the variable {name!r} has no line 'type discrete [n] {{…}}'")
        return offset + 1

    def collect_rows(self, match: re.Match[str] | None) -> int:
        """Store the matched row and the rows that follow it, and return the offset after them."""
        block = self.blocks[-1]
        while match:
            rows = block.keyword_rows if match[2] else block.labelled_rows
            rows.append((match.start(), match[2] or match[1], match[3]))
            end = match.end()
            match = _ROW.match(self.text, end)
        return end

    def add_variable(self, location: str, name: str, type_match: re.Match[str]) -> None:
        declared_count, state_text = type_match.groups()
        state_count = None
        if declared_count:
            state_count = int(declared_count)
        elif "," in state_text:
            state_count = len(_COMMA_SEPARATED_NAME.findall(state_text))
        states = _split_names(state_text, state_count)
        if declared_count and state_count != len(states):
            self.raise_error(type_match.start(), f"{name!r} declares {state_count} states but lists {len(states)}")
        self.builder.add_variable(location, name, states)

    def parse_family(self, header: str) -> list[str]:
        """Return the node of a probability block, followed by its parents."""
        if header[:1] + header[-1:] != "()":
            raise InputError(f"expected 'probability ( node | parents )', got {header[:40]!r}")
        variable_index = self.builder.frame.index
        names = []
        for part in _NODE_AND_PARENTS.fullmatch(header[1:-1]).groups():  # type: ignore[union-attr]
            candidates = [_parse_name(token) for token in _COMMA_SEPARATED_NAME.findall(part)]
            names += candidates if all(name in variable_index for name in candidates) else _split_names(part)
        if not get_variable_indices(variable_index, names):
            raise InputError("a probability block names no variable")
        return names

    def build_table(self, block: _ProbabilityBlock, name: str, parents: list[str]) -> Table:
        frame = self.builder.frame
        row_count = self.builder.start_table(self.format_location(block.offset), name, parents)
        state_count = len(frame[name])
        rows: list[list[str] | None] = [None] * row_count
        row_offsets = [block.offset] * row_count

        def set_row(row: int, offset: int, numbers: list[str]) -> None:
            if rows[row] is not None:
                self.raise_error(offset, f"{describe_row(frame, name, parents, row)} is given twice")
            if len(numbers) != state_count:
                cause = f"has {len(numbers)} numbers for {state_count} states{_format_comma_hint(numbers, state_count)}"
                self.raise_error(offset, f"{describe_row(frame, name, parents, row)} {cause}")
            rows[row] = numbers
            row_offsets[row] = offset

        # Most files label their rows as "a, b". A lookup of that text is faster than parsing it.
        parent_frame = frame.select_variables(parents)
        rows_by_label = {}
        if block.labelled_rows and all(map(_SIMPLE_NAME.fullmatch, chain.from_iterable(parent_frame.states))):
            rows_by_label = {", ".join(point): row for row, point in enumerate(parent_frame.iter_points())}
        for offset, label, text in block.labelled_rows:
            if (row := rows_by_label.get(label)) is None:
                try:
                    row = parent_frame.encode_point(_split_names(label, len(parents)))
                except InputError as error:
                    self.raise_error(offset, f"in the table of {name!r}, {error}")
            set_row(row, offset, _split_numbers(text))

        default_row = None
        entry_count = row_count * state_count
        for offset, keyword, text in block.keyword_rows:
            numbers = _split_numbers(text)
            if keyword.lower() == "default":
                if default_row:
                    self.raise_error(offset, f"{name!r} has two default rows")
                default_row = offset, numbers
            elif len(numbers) != entry_count:
                cause = f"has {len(numbers):,} numbers, not {entry_count:,}{_format_comma_hint(numbers, entry_count)}"
                self.raise_error(offset, f"the table of {name!r} {cause}")
            else:
                for row in range(row_count):  # In a flat table the node's state changes slowest.
                    set_row(row, offset, numbers[row::row_count])

        for row in [row for row, numbers in enumerate(rows) if numbers is None]:
            if not default_row:
                self.raise_error(block.offset, f"{describe_row(frame, name, parents, row)} is missing")
            set_row(row, *default_row)
        entries: list[str] = list(chain.from_iterable(rows))  # type: ignore[arg-type]
        return read_table(frame, name, parents, entries, lambda row: f"{self.format_location(row_offsets[row])}: ")


def _remove_comment(match: re.Match[str]) -> str:
    """Replace a comment with whitespace that has the same number of lines. A quoted string is kept."""
    if match[1] == "":
        location = format_line_number(match.string, match.start())
        raise InputError(f"{location}: this comment is never closed; is the file cut off?")
    return match[0] if match[0][0] == '"' else " " + "\n" * match[0].count("\n")


def _parse_name(token: str) -> str:
    return normalize_name(unquote_name(token))


def _split_names(text: str, expected_count: int | None = None) -> list[str]:
    """Split at commas if that gives `expected_count` names, which may contain spaces. Otherwise split at spaces too."""
    tokens = _COMMA_SEPARATED_NAME.findall(text)
    if len(tokens) != expected_count:
        tokens = _SPACE_SEPARATED_NAME.findall(text)
    return list(map(_parse_name, tokens))


def _split_numbers(text: str) -> list[str]:
    if "/" in text or "%" in text:  # "1 / 4" and "25 %" are one number each.
        text = re.sub(r"\s+(?=[/%])|(?<=/)\s+", "", text)
    return text.replace(",", " ").split()


def _format_comma_hint(numbers: list[str], expected_count: int) -> str:
    """Return a hint for an error message if decimal commas can explain the surplus of numbers."""
    has_decimal_commas = len(numbers) > expected_count and all(number.isdigit() for number in numbers)
    return "; commas separate numbers here, so write decimals with a point" if has_decimal_commas else ""
