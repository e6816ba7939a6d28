"""Numbers and dates as a report says them."""

import math
from collections.abc import Callable
from typing import Any

import pandas as pd


def percent(share: float) -> str:
    """A share, never rounded to all or nothing unless it is that.

    >>> [percent(share) for share in (0, 0.001, 0.456, 0.999)]
    ['0%', 'under 1%', '46%', 'over 99%']
    """
    if 1e-9 < share < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def count(number: int, noun: str) -> str:
    """A number of things.

    >>> count(1, "period"), count(1200, "row")
    ('1 period', '1,200 rows')
    """
    return f"{number:,} {noun}{'s' * (number != 1)}"


def capital(name: object) -> str:
    """A name as it starts a sentence or a row, with any capitals of its own kept."""
    return str(name)[:1].upper() + str(name)[1:]


def index(name: object) -> str:
    """A variable's name, in capitals if it is an abbreviation."""
    return str(name).upper() if len(str(name)) < 5 else str(name)


def number(value: float) -> str:
    """A number to three figures, or to the unit if it has more; nothing for a gap.

    >>> number(1234.5), number(-0.04567), number(math.nan)
    ('1,234', '-0.0457', '')
    """
    if not math.isfinite(value):
        return ""
    decimals = 2 - math.floor(math.log10(abs(value))) if abs(value) > 1e-12 else 0
    return f"{value:z,.{max(decimals, 0)}f}"


def area(square_kilometres: float) -> str:
    """An area to three figures or to the km².

    >>> area(1234.5), area(0.04567)
    ('1,234 km²', '0.0457 km²')
    """
    return f"{number(square_kilometres)} km²"


def days(first: pd.Timestamp, last: pd.Timestamp) -> str:
    """A run of days, saying nothing twice.

    >>> days(pd.Timestamp("2024-12-02"), pd.Timestamp("2024-12-17"))
    '2 to 17 December 2024'
    """
    start, end = ([str(day.day), f"{day:%B}", str(day.year)] for day in (first, last))
    differing = max((part + 1 for part in range(3) if start[part] != end[part]), default=0)
    return " ".join([*start[:differing], "to", *end] if differing else end)


def ordinal(rank: int) -> str:
    """A rank before a superlative, as in "the third largest", where the first goes unsaid."""
    if rank <= 5:
        return ("", "second ", "third ", "fourth ", "fifth ")[rank - 1]
    suffix = (
        "th" if rank % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(rank % 10, "th")
    )
    return f"{rank}{suffix} "


def table(rows: pd.DataFrame, **columns: tuple[str, str | Callable[[Any], str]]) -> pd.DataFrame:
    """Those of these columns that the rows have, each with a title and a format. Gaps are blank.

    >>> table(pd.DataFrame({"r2": [0.512, None]}), r2=("R²", "{:.2f}")).to_dict("list")
    {'R²': ['0.51', '']}
    """
    shown = {}
    for key, (title, form) in columns.items():
        if key in rows:
            word = form.format if isinstance(form, str) else form
            shown[title] = ["" if pd.isna(cell) else word(cell) for cell in rows[key]]
    return pd.DataFrame(shown)
