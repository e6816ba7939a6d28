"""What granule ids and file names say: dates, steps, tiles and versions."""

import re
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import pandas as pd

CLDAS = re.compile(r"CLDAS_(?P<run>N?RT)_.*(?P<step>HOR|DAY)-(?P<tag>\w+)-(?P<time>\d{10}|\d{8})")

_YEAR = r"(?<!\d)((?:19|20|21)\d\d)"
# From the most telling form to the least, each with how strptime reads its joined groups.
_DATES = [
    (rf"(?:(?<![A-Za-z])A|doy){_YEAR}(\d{{3}})(?:0{{6}})?(?!\d)", "%Y%j"),
    (rf"{_YEAR}[-_./](\d\d)[-_./](\d\d)(?!\d)", "%Y%m%d"),
    (rf"{_YEAR}(\d\d)(\d\d)(?:\d\d){{0,3}}(?!\d)", "%Y%m%d"),
    (rf"{_YEAR}[-_.]?(\d{{3}})(?![\dm])", "%Y%j"),
    (rf"{_YEAR}[-_.]?(\d\d)(?![\dm])", "%Y%m"),
]
_DEKAD = re.compile(rf"{_YEAR}\.(\d\d)\.([123])(?!\d)")
_HALF_MONTH = re.compile(rf"(?<=PKU_GIMMS_).*?{_YEAR}(\d\d)0([12])(?!\d)")
# CHIRPS ends its names in year.month, then a dekad of one digit or a day of two.
_STEPS = {
    "hour": r"_HOR-",
    "day": r"_DAY-|\d{4}\.\d\d\.\d\d\.tif",
    "dekad": r"dekad|\d{4}\.\d\d\.[123]\.tif",
    "month": r"/month|\d{4}\.\d\d\.tif",
}
_YEAR_LAST = re.compile(r"(?<!\d)\d\d?([-_./])\d\d?\1(19|20)?\d\d(?!\d)")
_WHOLE_YEAR_LAST = re.compile(r"(?<![^\W_]|\.)\d\d?([-/.])\d\d?\1(19|20)\d\d(?!\d)")
_GRANULE = re.compile(r"([A-Z0-9]+\.A\d{7}(?:\.h(\d\d)v(\d\d))?)\.(\d{3})(?:\.(\d{13}))?")


class Granule(NamedTuple):
    """The parts of a MODIS or VIIRS id such as MOD13A1.A2021113.h08v05.061.2021133131642."""

    acquisition: str
    tile: tuple[int, int] | None
    version: tuple[str, str]


def granule_in(text: str) -> Granule | None:
    if not (match := _GRANULE.search(text)):
        return None
    tile = (int(match[2]), int(match[3])) if match[2] else None
    return Granule(match[1], tile, (match[4], match[5] or ""))


def date_in(text: str) -> pd.Timestamp | None:
    """The date in a name, if it is written year first.

    >>> names = ["MOD13Q1.A2020305.h08v06", "ndvi_2020-10-31", "chirps-v2.0.2020.10.3", "X2020.10"]
    >>> [f"{date_in(name):%m-%d}" for name in names]
    ['10-31', '10-31', '10-21', '10-01']
    """
    text = _WHOLE_YEAR_LAST.sub(" ", text)  # Its year must not pair up with the next number.
    if dekad := _DEKAD.search(text):
        text = f"{dekad[1]}-{dekad[2]}-{10 * int(dekad[3]) - 9:02}"
    elif half := _HALF_MONTH.search(text):
        text = f"{half[1]}-{half[2]}-{15 * int(half[3]) - 14:02}"
    # Single digits, as in 2020-1-5, would otherwise be read as a month alone.
    text = re.sub(
        rf"{_YEAR}([-/])(\d\d?)\2(\d\d?)(?!\d)", lambda m: f"{m[1]}-{m[3]:0>2}-{m[4]:0>2}", text
    )
    for pattern, form in _DATES:
        if form == "%Y%m" and re.search(_DATES[1][0], text):
            break  # An impossible day must not pass as its month.
        for match in re.finditer(pattern, text):
            with suppress(ValueError):
                return pd.Timestamp(datetime.strptime("".join(match.groups()), form))
    return None


def time_in(name: str) -> int | None:
    """The hour in a CLDAS name, or else the date in any, as seconds since 1970."""
    if cldas := CLDAS.search(name):  # The stamp before it is when the file was made.
        day = date_in(cldas["time"][:8])
        return day and int(day.timestamp()) + int(cldas["time"][8:] or 0) * 3600
    day = date_in(name)
    return day and int(day.timestamp())


def step_in(text: str) -> str:
    """What a name says that each value stands for: an hour, day, dekad or month; or nothing."""
    return next((step for step, pattern in _STEPS.items() if re.search(pattern, text)), "")


def year_in(text: str) -> pd.Timestamp | None:
    """New Year's Day of the only year in a name that has no fuller date in any order."""
    years = set(re.findall(rf"{_YEAR}(?!\d)", text))
    return pd.Timestamp(years.pop()) if len(years) == 1 and not _YEAR_LAST.search(text) else None
