"""Read a file of records: JSON Lines, CSV, TSV or Parquet."""

import codecs
import csv
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from disticl.data.labels import label_key, spell
from disticl.errors import DisticlError, first_line

Record = tuple[str, dict[str, Any]]  # where it stands, for messages, and its fields


def column_key(name: object) -> str:
    return str(name).strip().casefold()


def read_records(path: Path, label_column: str) -> list[Record]:
    match path.suffix.lower():
        case ".parquet":
            try:
                rows = parquet.ParquetFile(path).read().to_pylist()
            except (OSError, pa.ArrowException) as error:
                raise DisticlError(f"{path}: not a Parquet file ({first_line(error)})") from None
            return [(f"{path}, row {number}", row) for number, row in enumerate(rows, 1)]
        case ".jsonl":
            return list(_json_lines(path))
        case _:
            return list(_delimited(path, column_key(label_column)))


def read_text(path: Path) -> str:
    content = path.read_bytes()
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ["utf-16"] if utf16 else ["utf-8-sig", "cp1252"]:
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise DisticlError(f"{path}: not a text file in UTF-8, UTF-16 or Windows-1252")


def _json_lines(path: Path) -> Iterator[Record]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        where = f"{path}, line {number}"
        try:
            fields = json.loads(line)
        except json.JSONDecodeError as error:
            raise DisticlError(f"{where}: not valid JSON ({error.msg})") from None
        if not isinstance(fields, dict):
            raise DisticlError(f"{where}: expected an object with a text and a label")
        yield where, fields


def _delimited(path: Path, label_column: str) -> Iterator[Record]:
    lines = list(io.StringIO(read_text(path)))
    start, delimiter, header = _find_header(path, lines, label_column)
    named = [name for name in header if name]
    if len(set(named)) < len(named):
        raise DisticlError(f"{path}, line {start + 1}: two columns have the same name")
    csv.field_size_limit(1 << 24)
    body = lines[start + 1 :]
    bare = delimiter == "\t" and not _is_quoted(body)
    quotes = None if bare else '"'
    reader = csv.reader(
        body, delimiter=delimiter, quotechar=quotes, skipinitialspace=True, strict=True
    )
    where = f"{path}, line {start + 2}"
    try:
        for cells in reader:
            if any(map(str.strip, cells[len(header) :])):
                raise DisticlError(
                    f"{where}: {len(cells)} cells under {len(header)} columns; "
                    f"put quotation marks around texts that contain {delimiter!r}"
                )
            if any(map(str.strip, cells)) and list(map(column_key, cells)) != header:
                yield where, dict(zip(header, cells + [""] * len(header), strict=False))
            where = f"{path}, line {start + 2 + reader.line_num}"
    except csv.Error as error:
        raise DisticlError(f"{where}: unbalanced quotation marks ({error})") from None


def _is_quoted(lines: list[str]) -> bool:
    """Many programs write tabs and leave quotation marks alone. Read as quoted, such a file
    fails, or has a cell that swallowed whole rows."""
    try:
        rows = list(csv.reader(lines, delimiter="\t", strict=True))
    except csv.Error:
        return False
    return not any("\t" in cell and "\n" in cell for row in rows for cell in row)


def _find_header(path: Path, lines: list[str], label_column: str) -> tuple[int, str, list[str]]:
    """The header is the first line that names the label column, so a title may stand above it."""
    for number, line in enumerate(lines[:20]):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:65536]], delimiter=delimiter, skipinitialspace=True), [])
            header = [column_key(cell) for cell in cells]
            if len(header) > 1 and label_column in header:
                return number, delimiter, header
    raise DisticlError(
        f"{path}: no header with a column {label_column!r}; set the task's `label_column`"
    )


@dataclass(frozen=True)
class LabelledFile:
    texts: list[str]
    labels: list[str]
    notes: list[str]


def read_examples(
    path: Path, text_column: str | None = None, label_column: str | None = None
) -> LabelledFile:
    text, label = column_key(text_column or "text"), column_key(label_column or "label")
    rows = [fields for _, fields in read_records(path, label)]
    first: dict[str, str] = {}
    labels = [first.setdefault(label_key(str(row[label])), spell(row[label])) for row in rows]
    return LabelledFile([row[text].strip() for row in rows], labels, [])


def read_queries(path: Path, text_column: str | None = None) -> list[str]:
    if path.suffix.lower() == ".txt":
        return [line.strip() for line in read_text(path).split("\n") if line.strip()]
    return read_examples(path, text_column).texts
