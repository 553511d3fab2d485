"""Turn a text file's bytes into text with plain line ends."""

import codecs
from pathlib import Path

from disticl.data import limits
from disticl.errors import DisticlError

_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",  # before UTF-16, whose mark it starts with
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
    codecs.BOM_UTF8: "UTF-8",
}


def read_text(path: Path) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    with path.open("rb") as file:
        content = file.read(limits.MAX_BYTES + 1)  # a pipe has no size to check beforehand
    limits.check_size(path, len(content))
    encoding = _encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        text = "\0"
        if encoding == "UTF-8":
            text, encoding = _windows(path, content, error.start), "Windows-1252"
    if "\0" in text:
        raise DisticlError(f"{path}: not a text file in UTF-8, UTF-16 or Windows-1252, or has NULs")
    # Files joined end to end keep their byte order marks, and old programs end with Ctrl-Z.
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a"), encoding


def read_lines(path: Path) -> tuple[list[str], str]:
    text, encoding = read_text(path)
    return split_lines(path, text), encoding


def split_lines(path: Path, text: str) -> list[str]:
    limits.check_rows(path, text.count("\n") - 1)
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if len(line) > limits.MAX_ROW_CHARACTERS:
            raise limits.too_long(f"{path}, line {number}")
    return lines


def _encoding(content: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return encoding
    even, odd = content[0:8:2], content[1:8:2]
    if len(odd) == 4 and (not any(even)) != (not any(odd)):
        return "UTF-16-BE" if any(odd) else "UTF-16-LE"
    return "UTF-8"


def _windows(path: Path, content: bytes, first_fault: int) -> str:
    """Windows-1252 fits almost any bytes, so it would garble a damaged UTF-8 file silently."""
    if b"\0" in content:
        return "\0"
    valid = content.decode(errors="ignore")
    faults = len(content) - len(valid.encode())
    if len(valid) - len(valid.encode("ascii", "ignore")) < faults:
        try:
            return content.decode("cp1252")
        except UnicodeDecodeError as error:
            first_fault = error.start
    line = content.count(b"\n", 0, first_fault) + 1
    raise DisticlError(
        f"{path}, line {line}: the file is neither all UTF-8 nor all Windows-1252; save it as UTF-8"
    )
