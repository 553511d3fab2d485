"""Tables as people keep them: read one with all its rows and columns, and write one for them."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any

from disticl.data.columns import Dialect, TextColumn, Wanted, column_key, text_roles
from disticl.data.files import as_text, join_columns, opening, read_raw
from disticl.data.formats.decoding import read_text, split_lines
from disticl.errors import DisticlError, spreadsheet_safe, visible
from disticl.files import whole

Grid = Sequence[Sequence[object]]

_MOST_IN_A_CELL = 32_767  # Excel's limits
_MOST_ROWS, _MOST_COLUMNS = 1_048_576, 16_384
_NUMBER = re.compile(r" *[-+]?\d[\d.,]*(?:[eE][-+]?\d+)? *")


@dataclass(frozen=True)
class Sheet:
    path: Path
    header: list[str] | None
    rows: list[list[object]]  # all of one length
    texts: list[str]  # empty where a row has none
    title: str = ""  # of a workbook's sheet
    header_row: int = 0
    workbook: bytes = b""  # as it was read, since it may be edited while its texts are answered

    @classmethod
    def read(
        cls, path: Path, text_column: TextColumn, dialect: Dialect, warn: Callable[[str], None]
    ) -> "Sheet":
        with opening(path):
            if path.suffix.lower() == ".txt" and not text_column:
                content = read_text(path, dialect.encoding)
                lines = split_lines(path, content.content.rstrip("\n"))
                for note in content.notes:
                    warn(note)
                return cls(path, ["text"], [[line] for line in lines], [*map(str.strip, lines)])
            wanted = Wanted(False, dialect, **text_roles(text_column))
            wanted.whole = True
            table = read_raw(path, wanted)
            numbered, workbook = list(table.rows), path.read_bytes() if table.sheet else b""
        for note in [*table.notes, *table.columns.notes]:
            warn(note)
        while numbered and all(cell is None for cell in numbered[-1][1]):  # not even a separator
            numbered.pop()
        header, places = table.columns.header, table.columns.positions.values()
        width = max([len(header), *(_width(cells) for _, cells in numbered)])
        rows = [[*cells, *[None] * width][:width] for _, cells in numbered]
        texts = []
        for (number, _), row in zip(numbered, rows, strict=True):
            own = [as_text(row[n], "text", f"{path}, {table.unit} {number}") for n in places]
            texts.append(join_columns(own) if any(own) else "")
        named = None if table.columns.numbered else [*header, *[""] * width][:width]
        return cls(path, named, rows, texts, table.sheet, table.header_row, workbook)

    def check(self, out: Path, others: Sequence[Path], warn: Callable[[str], None]) -> None:
        """Before any work is done for it. `others` are files that must not be overwritten."""
        check_target(out, self.path, *others)
        if out.suffix.lower() == ".xlsx":
            _check_fits(out, self.rows)
        if self.header_row > 1 and not self._stays_a_workbook(out):
            warn(f"{out} begins at the header; what {self.path} has above it is left out")

    def write(self, out: Path, names: Sequence[str], added: Grid) -> None:
        """With more columns. If the sheet has one of their names, they all get a prefix."""
        while {*map(column_key, names)} & {*map(column_key, self.header or ())}:
            names = [f"predicted_{name}" for name in names]
        if not self._stays_a_workbook(out):
            rows = [[*row, *more] for row, more in zip(self.rows, added, strict=True)]
            write_grid(out, [[*self.header, *names], *rows] if self.header else rows)
            return
        import openpyxl  # slow to import

        book = openpyxl.load_workbook(io.BytesIO(self.workbook), data_only=True)
        sheet, grid = book[self.title], [names, *added] if self.header else added
        merged = [
            own.max_col for own in sheet.merged_cells.ranges if own.max_row >= self.header_row
        ]
        first = 1 + max(len(self.header or ()), *map(len, self.rows), *merged, 0)
        for row, values in enumerate(grid, max(1, self.header_row)):
            for column, value in enumerate(values, first):
                _put(sheet.cell(row, column), value)
        with whole(out) as temporary:
            book.save(temporary)

    def _stays_a_workbook(self, out: Path) -> bool:
        return bool(self.title) and out.suffix.lower() == ".xlsx"


def _width(cells: Sequence[object]) -> int:
    return max((n for n, cell in enumerate(cells, 1) if cell not in (None, "")), default=0)


def check_target(out: Path, *sources: Path) -> None:
    if out.suffix.lower() not in (".csv", ".xlsx"):
        raise DisticlError(f"{out}: --out takes a .csv or .xlsx file")
    if out.exists() and any(own.exists() and out.samefile(own) for own in sources):
        raise DisticlError(f"{out} is a file that is being read; choose another --out")
    if out.is_dir() or not os.access(out.parent, os.W_OK):
        raise DisticlError(f"cannot write {out}; check that its folder exists and is writable")


def _check_fits(out: Path, grid: Grid) -> None:
    long = any(len(str(_plain(cell))) > _MOST_IN_A_CELL for row in grid for cell in row)
    if long or len(grid) >= _MOST_ROWS or any(len(row) > _MOST_COLUMNS - 8 for row in grid):
        raise DisticlError(
            f"{out}: a sheet holds {_MOST_ROWS:,} rows, and a cell {_MOST_IN_A_CELL:,} characters; "
            "write a .csv file"
        )


def write_grid(out: Path, grid: Grid) -> None:
    """As a workbook, or as CSV with the mark by which Excel knows UTF-8. No text is a formula."""
    with whole(out) as temporary:
        if out.suffix.lower() == ".csv":
            with temporary.open("w", encoding="utf-8-sig", newline="") as file:
                csv.writer(file).writerows([map(_for_csv, row) for row in grid])
            return
        import openpyxl
        from openpyxl.cell import WriteOnlyCell

        _check_fits(out, grid)
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in grid:
            sheet.append([_put(WriteOnlyCell(sheet), value) for value in row])
        book.save(temporary)


def _plain(value: object) -> object:
    """What a cell can hold."""
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    if value is None or value != value:
        return None
    exact = isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**15)
    if exact or (isinstance(value, date | time | timedelta) and not getattr(value, "tzinfo", None)):
        return value
    return re.sub("[\ud800-\udfff\ufffe\uffff]", "\ufffd", visible(str(value)))


def _put(cell: Any, value: object) -> Any:
    cell.value = _plain(value)
    if isinstance(cell.value, str):
        cell.data_type = "s"  # openpyxl takes "=..." for a formula
    return cell


def _for_csv(value: object) -> object:
    value = _plain(value)
    return (
        spreadsheet_safe(value)
        if isinstance(value, str) and not _NUMBER.fullmatch(value)
        else value
    )
