"""Parse XML into elements that record their line number, which those of ElementTree do not."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from xml.parsers import expat

from pipeline.errors import InputError
from pipeline.variables.frame import normalize_name

# Old JavaBayes writes the declaration in upper case, which XML forbids. Decoded text does not need it.
_DECLARATION = re.compile(r"\A\s*<\?xml\b[^<>]*>", re.IGNORECASE)


@dataclass
class Element:
    """An XML element. Its tag and attribute names are converted to upper case."""

    tag: str
    location: str
    attributes: dict[str, str] = field(default_factory=dict)
    text_chunks: list[str] = field(default_factory=list)
    children: list["Element"] = field(default_factory=list)

    @property
    def text(self) -> str:
        return normalize_name("".join(self.text_chunks))

    def find_all(self, *tags: str) -> list["Element"]:
        """Return the children that have one of the tags."""
        return [child for child in self.children if child.tag in tags]

    def find_texts(self, *tags: str) -> list[str]:
        """Return the text of each child that has one of the tags."""
        return [child.text for child in self.find_all(*tags)]

    def find_one(self, tag: str) -> "Element":
        """Return the only child with the tag, or raise InputError."""
        matches = self.find_all(tag)
        if len(matches) != 1:
            raise InputError(f"{self.location}: <{self.tag}> needs one <{tag}>, but has {len(matches)}")
        return matches[0]


def read_xml(text: str) -> Element:
    """Parse an XML text and return its root element."""
    parser = expat.ParserCreate()
    stack = [Element("file", "line 1")]

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        upper_attributes = {key.upper(): value for key, value in attributes.items()}
        element = Element(tag.upper(), f"line {parser.CurrentLineNumber}", upper_attributes)
        stack[-1].children.append(element)
        stack.append(element)

    def reject_entity(name: str, *_: object) -> None:
        cause = f"XML entities such as {name!r} are not supported; replace each with its text"
        raise InputError(f"line {parser.CurrentLineNumber}: {cause}")

    parser.StartElementHandler = start_element
    parser.EntityDeclHandler = reject_entity
    parser.EndElementHandler = lambda tag: stack.pop()
    parser.CharacterDataHandler = lambda data: stack[-1].text_chunks.append(data)
    parser.buffer_text = True
    try:
        parser.Parse(_DECLARATION.sub(lambda match: "\n" * match[0].count("\n"), text), True)
    except expat.ExpatError as error:
        raise InputError(f"line {error.lineno}: invalid or truncated XML ({expat.ErrorString(error.code)})") from None
    return stack[0].children[0]


def find_declared_encoding(data: bytes) -> str | None:
    """Return the encoding in the XML declaration at the start of `data`, if there is one."""
    parser = expat.ParserCreate()
    encodings: list[str | None] = []
    parser.XmlDeclHandler = lambda version, encoding, standalone: encodings.append(encoding)
    with suppress(expat.ExpatError, ValueError, LookupError):  # expat also reports encodings that it cannot decode.
        parser.Parse(data[:400])
    return encodings[0] if encodings else None
