"""A tokenizer for the formats that are parsed from left to right."""

import re
from typing import NoReturn

from pipeline.errors import InputError

QUOTED = r'"(?:[^"\\]|\\(?s:.))*+"'


def unquote_name(token: str) -> str:
    """Remove the double quotes and backslash escapes of a token, if it is quoted."""
    return re.sub(r'\\([\\"])', r"\1", token[1:-1]) if token.startswith('"') else token


def quote_name(name: str) -> str:
    """Put a name in double quotes, and escape its quotes and backslashes."""
    return '"' + re.sub(r'([\\"])', r"\\\1", name) + '"'


def format_line_number(text: str, offset: int) -> str:
    """Return the location of a character offset for an error message, such as "line 3"."""
    line_number = text.count("\n", 0, offset) + 1
    return f"line {line_number}"


class Tokenizer:
    """A stream of tokens with a lookahead of one.

    `current` is a match of `token_pattern`, any other single character, or "" at the end of the text.
    """

    def __init__(self, text: str, token_pattern: str, ignored_pattern: str) -> None:
        self._text = text
        self._matches = re.finditer(rf"(?:{ignored_pattern})*+({token_pattern}|\S|\Z)", text)
        self._offset = 0
        self._line_number = 1
        self.current = ""
        self._advance()

    def _advance(self) -> None:
        match = next(self._matches)
        self._line_number += self._text.count("\n", self._offset, match.start(1))
        self._offset = match.start(1)
        self.current = match[1]

    @property
    def location(self) -> str:
        """The line of the current token, for an error message."""
        return f"line {self._line_number}"

    def _raise_unexpected(self, expected: str) -> NoReturn:
        if not self.current:
            raise InputError(f"{self.location}: the file is cut off; expected {expected}")
        raise InputError(f"{self.location}: expected {expected}, got {self.current[:40]!r}")

    def expect(self, pattern: str, description: str = "") -> str:
        """Consume and return the current token. Raise InputError with `description` unless it matches `pattern`."""
        token = self.current
        if not re.fullmatch(pattern, token, re.DOTALL):
            self._raise_unexpected(description or repr(pattern.replace("\\", "")))
        self._advance()
        return token

    def accept(self, token: str) -> bool:
        """Consume the current token if it equals `token`, and return whether it did."""
        if is_match := self.current == token:
            self._advance()
        return is_match

    def expect_end(self) -> None:
        """Raise InputError if any token remains."""
        if self.current:
            self._raise_unexpected("the end of the file")
