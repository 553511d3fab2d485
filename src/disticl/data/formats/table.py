"""What every format's reader returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from disticl.data.columns import Columns

Row = tuple[int, Sequence[object]]  # its number in the file, and a cell for each wanted role

NO_COLUMNS = Columns([], {}, [])  # of a file with nothing in it


@dataclass(frozen=True)
class Table:
    form: str  # how the file was understood, in words
    unit: str  # what a row's number counts: "line" or "row"
    columns: Columns
    rows: Iterable[Row] = field(default=())


def pick(cells: Sequence[object], columns: Columns) -> list[object]:
    return [cells[n] if n < len(cells) else None for n in columns.positions.values()]
