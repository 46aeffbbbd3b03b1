"""Reading annotation files however they were saved. Every reader goes through here."""

import codecs
import gc
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import yaml
from defusedxml import DefusedXmlException, ElementTree

from kdet.data.issues import Issue
from kdet.errors import KdetError

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_XML_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w-]+)""")
_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))")  # 1,234 could be a thousand
_PEEK_BYTES = 65_536


def read_text(path: Path, issues: list[Issue] | None = None) -> str:
    """A file's text. A guess at its encoding is added to `issues`."""
    data = _read_bytes(path)
    encodings = [_unicode_encoding(data)]
    # A declaration that can be read as ASCII is wrong if it says UTF-16.
    if (declared := _XML_ENCODING.match(data)) and not declared[1].lower().startswith(b"utf"):
        encodings.insert(0, declared[1].decode())
    for encoding in encodings:
        with suppress(UnicodeError, LookupError):
            return data.decode(encoding).lstrip("\ufeff")
    if b"\0" not in data:
        with suppress(UnicodeError):
            text = data.decode("cp1252")
            if issues is not None:
                message = "not UTF-8, so read as Windows-1252; if names look wrong, save as UTF-8"
                issues.append(Issue("guessed encoding", str(path), "", message))
            return text
    raise KdetError(f"{path} is not text in a known encoding. Save it as UTF-8.")


def peek(path: Path, *, at_end: bool = False) -> str:
    """The text at the start (or end) of a file, enough to tell what it is."""
    data = _read_bytes(path, _PEEK_BYTES)
    encoding = _unicode_encoding(data)
    if at_end:
        data = _read_bytes(path, _PEEK_BYTES, from_end=True)
    return data.decode(encoding, errors="replace")


def read_lines(path: Path, issues: list[Issue] | None = None) -> list[tuple[int, str]]:
    """The stripped lines that are not blank, with their numbers from 1."""
    lines = re.split(r"\r*\n|\r", read_text(path, issues).rstrip("\x1a"))
    return [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]


def read_json(path: Path, issues: list[Issue] | None = None) -> Any:
    try:
        return json.loads(read_text(path, issues))
    except (ValueError, RecursionError) as error:
        raise KdetError(f"{path} is not valid JSON: {error}. Fix it or export it again.") from error


def read_yaml(path: Path, issues: list[Issue] | None = None) -> Any:
    """Lists, dictionaries and strings only: tags build nothing, and a class named `no` stays so."""
    try:
        return yaml.load(read_text(path, issues), Loader=yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise KdetError(f"{path} is not valid YAML: {cause}. Fix that line.") from error


def read_xml(path: Path, issues: list[Issue] | None = None) -> Element:
    """The root element, with every tag in lower case and without its namespace."""
    try:
        root = ElementTree.fromstring(read_text(path, issues).lstrip())
    except (ParseError, UnicodeError) as error:
        raise KdetError(f"{path} is not valid XML: {error}. Fix it or export it again.") from error
    except DefusedXmlException as error:
        raise KdetError(f"{path} declares XML entities. Remove its <!DOCTYPE> part.") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def parse_number(text: str, place: str) -> float:
    """A number with a decimal point or an unambiguous decimal comma."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    try:
        return float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        raise KdetError(f"{place}: {text[:40]!r} is not a number. Write it like 12.5.") from None


def parse_flag(value: object, place: str) -> bool:
    """0 or 1, as tools spell them. Absent is false."""
    text = str(value).strip().lower()
    if text in ("1", "1.0", "true", "yes"):
        return True
    if text in ("", "0", "0.0", "false", "no", "none", "unspecified"):
        return False
    raise KdetError(f"{place}: {text[:40]!r} must be 0 or 1.")


@contextmanager
def paused_garbage_collection() -> Iterator[None]:
    """Parsing makes millions of objects and no cycles; collecting meanwhile doubles its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _read_bytes(path: Path, count: int = -1, *, from_end: bool = False) -> bytes:
    try:
        with path.open("rb") as file:
            if from_end:
                file.seek(max(path.stat().st_size - count, 0))
            return file.read(count)
    except OSError as error:
        raise KdetError(f"Can't read {path}: {error.strerror}. Check the path.") from error


def _unicode_encoding(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    if data[:2].count(0) == 1:
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8"
