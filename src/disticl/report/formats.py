"""Write a table as Markdown, CSV or LaTeX. In each, text stays text."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Cell:
    text: str
    bold: bool = False
    detail: str = ""  # a second line, which only the report page has room for


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    notes: list[str]
    names: int = 1  # leading columns that name the row; the others hold numbers


def spreadsheet_safe(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def as_csv(table: Table) -> str:
    """The grid alone, so that programs can read it; the notes' facts are in metrics.csv."""
    output = io.StringIO()
    grid = [table.header, *([cell.text for cell in row] for row in table.rows)]
    csv.writer(output, lineterminator="\n").writerows(map(spreadsheet_safe, row) for row in grid)
    return output.getvalue()


def _markdown(text: str) -> str:
    """Square brackets may stay, as long as none of them can close a link."""
    return re.sub(r"([\\`*<>|&$~]|\](?=[(\[:])|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(text.split()))


def as_markdown(table: Table) -> str:
    grid = [[_markdown(name) for name in table.header]]
    grid += [
        [f"**{_markdown(cell.text)}**" if cell.bold else _markdown(cell.text) for cell in row]
        for row in table.rows
    ]
    widths = [max(3, *map(len, column)) for column in zip(*grid, strict=True)]
    grid.insert(1, ["-" * (w - 1) + "-:"[n >= table.names] for n, w in enumerate(widths)])
    lines = [
        " | ".join(
            text.rjust(width) if n >= table.names else text.ljust(width)
            for n, (text, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in grid
    ]
    body = "\n".join(f"| {line} |" for line in lines)
    notes = "\n".join(f"- {_markdown(note)}" for note in table.notes)
    return f"### {_markdown(table.title)}\n\n{body}\n\n{notes}\n"


_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "*": "{*}",
        "±": r"$\pm$",
        "∞": r"$\infty$",
        "α": r"$\alpha$",
        "δ": r"$\delta$",
        "λ": r"$\lambda$",
    }
)


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def as_latex(table: Table) -> str:
    def line(cells: list[Cell]) -> str:
        texts = (rf"\textbf{{{_latex(c.text)}}}" if c.bold else _latex(c.text) for c in cells)
        return " & ".join(texts) + r" \\"

    widths = [max((len(row[n].text) for row in table.rows), default=0) for n in range(table.names)]
    columns = "".join("p{6cm}" if width > 50 else "l" for width in widths)
    columns += "r" * (len(table.header) - table.names)
    lines = [
        r"% Needs \usepackage{booktabs,adjustbox}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_latex(table.title)}}}",
        r"\begin{adjustbox}{max width=\linewidth}",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        line([Cell(name) for name in table.header]),
        r"\midrule",
        *map(line, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {_latex(' '.join(table.notes))}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


WRITERS: dict[str, Callable[[Table], str]] = {".md": as_markdown, ".csv": as_csv, ".tex": as_latex}
