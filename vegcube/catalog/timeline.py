"""Lists of dates, which say what the bands of a stack or the files of a series stand for."""

import datetime
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vegcube.catalog.names import date_in, year_in
from vegcube.catalog.text import read_text
from vegcube.cube.errors import InputError

_YEAR_ALONE = re.compile(r"\W*\d{4}\W*")
_DATE_LIKE = re.compile(r"\d[-/.]\d|\d{5}|\d[- ][A-Za-z]{3}|[A-Za-z]{3}[- ]\d\d?\b")


def read_dates(dates: Any) -> list[pd.Timestamp]:
    """Dates from a list, or from a text or CSV file that has one on each line."""
    if isinstance(dates, str | os.PathLike) and (path := Path(dates).expanduser()).is_file():
        return _read_file(path)
    if isinstance(dates, os.PathLike) or (isinstance(dates, str) and not _date(dates)):
        raise InputError(f"The file of dates {dates} does not exist; check the path.")
    one = isinstance(dates, str | int | datetime.date | np.datetime64)
    texts = [str(date) for date in ([dates] if one else getattr(dates, "values", dates))]
    if not texts:
        raise InputError("The list of dates is empty; leave it out to date the files by name.")
    return [_date(text) or _refuse(f"Date {count}", text) for count, text in enumerate(texts, 1)]


def _read_file(path: Path) -> list[pd.Timestamp]:
    lines = read_text(path).splitlines()
    if len(lines) == 1:
        lines = re.split(r"[,;\t]", lines[0])
    texts = {
        number: line for number, line in enumerate(lines, 1) if re.match(r"(?!\s*#+\s).*\w", line)
    }
    found = {number: day for number, line in texts.items() if (day := _date(line))}
    # A line among the dates is a date gone wrong; one outside them may be a title or a note.
    for number, line in texts.items():
        among = min(found, default=number) < number < max(found, default=number)
        if number not in found and (among or (not found and _DATE_LIKE.search(line))):
            _refuse(f"Line {number} of {path.name}", line)
    if not found:
        raise InputError(f"Found no dates in {path}. Write one a line, like 2020-01-31.")
    return list(found.values())


def _date(text: str) -> pd.Timestamp | None:
    return year_in(text) if _YEAR_ALONE.fullmatch(text) else date_in(text)


def _refuse(where: str, text: str) -> Any:
    raise InputError(f"{where} is {text!r}; write dates year first, like 2020-01-31.")
