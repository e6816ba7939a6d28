"""Find the header and the cells in text with any separator, and in spreadsheets."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

import python_calamine

from vegcube.catalog.numerals import Decimal, as_cells, count_words, is_number
from vegcube.catalog.text import read_text
from vegcube.cube.errors import InputError, check_choice

_PREAMBLE = 50  # The header lies among this many rows.


def sheet_rows(file: Path, sheet: str | None) -> tuple[list[list[str]], Decimal]:
    merges = file.suffix.lower() != ".ods"
    with python_calamine.CalamineWorkbook.from_path(file) as book:
        if sheet is not None:
            check_choice("sheet", sheet, book.sheet_names)
        names = [sheet] if sheet else book.sheet_names
        sheets = (book.get_sheet_by_name(name, load_merged_cells=merges) for name in names)
        chosen = max(sheets, key=lambda one: one.height * one.width)
        rows = chosen.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in chosen.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:  # One cell names the compartment of several plots.
            row[left : left + 1] = rows[top][left : left + 1]
    return list(map(as_cells, rows)), "."


def text_rows(file: Path, encoding: str | None) -> tuple[list[list[str]], Decimal | None]:
    """The cells, and the decimal mark that goes with their separator."""
    text = re.sub(r'\A"?sep=.*', "", read_text(file, encoding))

    def split(part: str, separator: str) -> list[list[str]]:
        part = part.replace("\t", " ") if separator == " " else part
        rows = csv.reader(io.StringIO(part), delimiter=separator, skipinitialspace=True)
        return [cells for row in rows if any(cells := [cell.strip() for cell in row])]

    def regularity(separator: str) -> int:
        """How many rows share a width. A header is needed, so decimal commas don't pass."""
        rows = split(text[:100_000], separator)
        width, count = (Counter(map(len, rows)).most_common(1) or [(0, 0)])[0]
        return count * (width > 1 and max(map(count_words, rows[:_PREAMBLE])) > 1)

    separator = max("\t;|,", key=regularity)
    separator = separator if regularity(separator) else max(", ", key=regularity)
    return split(text, separator), None if separator == ";" else "."


def columns_of(rows: list[list[str]], file: Path) -> dict[str, list[str]]:
    """The cells under each name of the header, which is the first of the rows with most words."""
    rows = [row for row in rows if any(row) and not re.match(r"#\s", row[0])]
    if not rows:
        return {}
    width = Counter(map(len, rows)).most_common(1)[0][0]
    wordiness = [(count_words(row[:width]), len(row) == width) for row in rows[:_PREAMBLE]]
    header, *body = rows[wordiness.index(max(wordiness)) :]
    if 2 * count_words(header) < sum(map(bool, header)) and count_words(header) < 3:
        raise InputError(f"{file.name} has no header; put a row of column names above the data.")
    body = [row for row in body if row != header]
    if len(body) > 1 and not any(map(is_number, body[0])) and any(map(is_number, body[1])):
        del body[0]  # Units.
    while len(header) > 1 and body and sum(map(bool, body[-1])) == 1 == count_words(body[-1]):
        body.pop()  # A footnote.
    if body and all(len(row) == len(header) + 1 and row[-1] for row in body):
        header = ["", *header]  # R leaves its row names without a heading.
    for number, row in enumerate(body, start=1):
        if any(row[len(header) :]):
            raise InputError(
                f"In {file.name}, data row {number} has {len(row)} cells under {len(header)} "
                f"names: {row[:8]}. Put quotes around a cell that holds the separator."
            )
        row += [""] * (len(header) - len(row))
    columns: dict[str, list[str]] = {}
    for position, name in enumerate(header):
        cells, name = [row[position] for row in body], " ".join(name.split())
        if name in columns and cells != columns[name]:
            raise InputError(f"{file.name} has two columns named {name!r}; rename one.")
        if name or any(cells):
            columns[name or f"column_{position + 1}"] = cells
    return columns
