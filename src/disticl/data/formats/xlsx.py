"""Excel workbooks: the one visible sheet that has the wanted columns."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from disticl.data import limits
from disticl.data.columns import HEADER_ROWS, Columns, RawTable, Row, Wanted, pick
from disticl.errors import DisticlError, first_line


def read(path: Path, wanted: Wanted) -> RawTable:
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        try:
            with zipfile.ZipFile(file) as archive:
                limits.check_size(path, sum(m.file_size for m in archive.infolist()), unpacked=True)
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                return _table(path, book, wanted)
        except DisticlError:
            raise
        except Exception as error:  # a damaged workbook raises many unrelated kinds
            raise DisticlError(
                f"{path}: not an xlsx file, or one with a password ({first_line(error)})"
            ) from None


def _table(path: Path, book: Any, wanted: Wanted) -> RawTable:
    sheets = []
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs state them wrongly
        top = list(islice(sheet.iter_rows(values_only=True), HEADER_ROWS))
        if sheet.sheet_state == "visible" and any(map(any, top)):
            start = wanted.choose_header(top) + 1 if wanted.dialect.header else 0
            sheets.append(
                (sheet, start, top[start - 1] if start else max(top, key=len), top[start:])
            )
    if not sheets:
        raise DisticlError(f"{path}: the file is empty; it needs a header such as text, label")
    fitting = [entry for entry in sheets if not entry[1] or wanted.is_header(entry[2])]
    if len(fitting) > 1:
        names = " or ".join(repr(entry[0].title) for entry in fitting)
        raise DisticlError(
            f"{path}: the rows could be on sheet {names}; hide the others, or save each as a file"
        )
    sheet, start, header, below = max(sheets, key=lambda entry: wanted.roles_in(entry[2]))
    columns = wanted.find(header, f"{path}, row {start or 1}", below)
    form = f"xlsx, sheet {sheet.title!r}, " + (f"header in row {start}" if start else "no header")
    rows = list(_rows(path, sheet, start, columns))
    return RawTable(form, "row", columns, rows, sheet=sheet.title, header_row=start)


def _rows(path: Path, sheet: Any, start: int, columns: Columns) -> Iterator[Row]:
    rows = sheet.iter_rows(
        min_row=start + 1, max_col=None if columns.whole else len(columns.header)
    )
    for number, cells in enumerate(rows, start + 1):
        limits.check_rows(path, number - start)
        if columns.whole or any(
            cell.value is not None and str(cell.value).strip() for cell in cells
        ):
            yield number, [_shown(cell) for cell in pick(cells, columns)]


def _shown(cell: Any) -> object:
    value = cell.value
    if isinstance(value, str) and ("_x000D_" in value or "\r" in value):
        return re.sub(r"(?:_x000D_|\r)+\n?", "\n", value)
    if type(value) is int and re.fullmatch("0{2,}", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # 007 is stored as 7 with the format 000
    return value
