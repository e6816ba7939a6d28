"""Numbers as people write them, with either decimal mark and any mark of thousands."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from vegcube.cube.errors import InputError

Decimal = Literal[".", ","]

_SAMPLE = 50  # Cells that tell a column of numbers from one of text.
_GAP = re.compile(r"(?i)|#?n[/.]?a\.?|nan|null|<na>|[-–—.?]|--|#(div/0|value|num|ref)!")
_SPACES = " \xa0\u2009\u202f'\u2019"
_THOUSANDS = {".": "," + _SPACES, ",": "." + _SPACES}  # By decimal mark.
NUMBERS = {
    mark: re.compile(
        rf"[-+−]?(?=[{mark}]?\d)(\d*|[1-9]\d?\d?([{group}]\d\d\d?)*[{group}]\d\d\d)"
        rf"([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, group in _THOUSANDS.items()
}


def as_cells(values: Iterable[Any]) -> list[str]:
    """Values as text. A spreadsheet's numbers get a form that no decimal mark can change."""
    return [
        ""
        if pd.isna(value)
        else (f"{value:.0f}" if value.is_integer() else f"{value:.17e}")
        if isinstance(value, float)
        else unicodedata.normalize("NFC", str(value)).strip()
        for value in values
    ]


def is_number(cell: str) -> bool:
    return any(form.fullmatch(cell) for form in NUMBERS.values())


def count_words(row: list[str]) -> int:
    return sum(not (_GAP.fullmatch(cell) or is_number(cell)) for cell in row)


def typed(
    columns: dict[str, list[str]], decimal: str | None, usual: str | None, file: Path
) -> dict[str, pd.Series]:
    """A column's own decimal mark counts first, and then that of the other columns of numbers."""
    marks = {name: _mark(cells) for name, cells in columns.items()}
    found = {
        mark
        for name, mark in marks.items()
        if mark and 2 * count_words(sample := columns[name][:_SAMPLE]) < len(sample)
    }
    typed = {}
    for name, cells in columns.items():
        mark = marks[name] or decimal or (next(iter(found)) if len(found) == 1 else None)
        if mark is None:
            doubt = re.compile(r"[-+−]?\d+,\d{3}" if usual else r"[-+−]?\d+[.,]\d{3}")
            if cell := next(filter(doubt.fullmatch, cells), None):
                raise InputError(
                    f"In {file.name}, {cell} in the column {name!r} may hold a decimal mark or a "
                    'thousands mark; give decimal="," or decimal=".".'
                )
        typed[name] = _values(cells, mark or ".")
    return typed


def _mark(cells: Iterable[str]) -> str | None:
    """The decimal mark, if some number reads with only one of the two."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark, form in NUMBERS.items() if form.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
    return None


def _values(cells: list[str], mark: str) -> pd.Series:
    codes, distinct = pd.factorize(np.array(cells, object))
    form = NUMBERS[mark].fullmatch
    plain = str.maketrans(f"−{mark}", "-.", _THOUSANDS[mark])
    values = pd.Series(
        [
            cell.translate(plain) if form(cell) else None if _GAP.fullmatch(cell) else cell
            for cell in distinct
        ],
        dtype=object,
    )
    present = values.dropna()
    if all(re.fullmatch(r"[-+]?(0|[1-9]\d{0,19})", cell) for cell in present) and len(present):
        whole = [None if cell is None else int(cell) for cell in values]
        low, high = min(map(int, present)), max(map(int, present))
        if len(present) < len(values) and max(high, -low) < 2**53:
            values = values.astype(float)
        elif max(high, -low) < 2**63 or (low >= 0 and high < 2**64):  # Floats would round an id.
            kind = "Int64" if high < 2**63 else "UInt64"
            values = pd.Series(whole, dtype=kind if None in whole else kind.lower())
    elif all(map(NUMBERS["."].fullmatch, present)) and not present.str.fullmatch(r"0\d+").any():
        values = values.astype(float)
    return values.take(codes).reset_index(drop=True)
