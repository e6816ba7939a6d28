"""Footprints that another tool has put in a table."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vegcube.catalog.gedi.shots import BEAMS, FIELDS, PROFILES, VARIABLES, Reach, Shots
from vegcube.catalog.plots import locate
from vegcube.catalog.tables import find_column, numbers, read_table
from vegcube.cube.errors import InputError
from vegcube.cube.grid import LONGITUDE_LATITUDE

_NAMES = {column: (column, *paths) for column, paths in FIELDS.items()} | {
    "pavd": ("pavd",),
    "height": ("height",),
    "beam": ("beam", "beam_name"),
    "time": ("time", "datetime", "date", "date_time"),
    "longitude": ("longitude", "lon_lowestmode", "geolocation/lon_lowestmode"),
    "latitude": ("latitude", "lat_lowestmode", "geolocation/lat_lowestmode"),
}
_TALLEST = 120  # Metres. Even bare ground measures more centimetres than this.


def read_footprint_table(path: Any, reach: Reach, crs: Any) -> list[Shots]:
    """The shots in the area, under our names. Columns that we don't know come along."""
    table = read_table(path)
    found = {find_column(table, *names): column for column, names in _NAMES.items()}
    table = table.rename(columns={own: column for own, column in found.items() if own})
    if not (hasattr(table, "crs") or find_column(table, "latitude", "lat", "y", "northing")):
        raise InputError(
            "The table has no coordinates; give it the columns longitude and latitude."
        )
    points = locate(table, crs=crs)
    if points.crs is None:
        raise InputError("The footprints' coordinates are not degrees; give their crs.")
    places = points.geometry.to_crs(LONGITUDE_LATITUDE)
    table = pd.DataFrame(points.drop(columns="geometry"))
    table = table.assign(longitude=places.x, latitude=places.y)
    for column in {*FIELDS, *VARIABLES}.intersection(table) - {"shot_number"}:
        table[column] = numbers(table, column)
    for column, read in {"shot_number": _shot_numbers, "beam": _beams, "time": _times}.items():
        if column in table:
            table[column] = read(table[column])
    if "rh100" in table:  # L2B has centimetres; other products, and so some tables, have metres.
        top = table.pop("rh100")
        table["height"] = top / (100 if top[top > 0].median() > _TALLEST else 1)
    if "cover" in table and table.cover[table.cover > 0].median() > 1:
        raise InputError("The table's cover is in percent; divide it by 100.")
    inside = reach.holds(table.longitude, table.latitude)
    profiles = {key: _pop_profile(table, key) for key in PROFILES}
    profiles = {key: layers[inside] for key, layers in profiles.items() if layers.shape[1]}
    if not profiles and not VARIABLES.keys() & set(table):
        raise InputError(f"The table has none of GEDI's variables: {', '.join(VARIABLES)}.")
    return [Shots(table[inside].reset_index(drop=True), profiles)] * bool(inside.any())


def _pop_profile(table: pd.DataFrame, key: str) -> NDArray:
    """Layers come as lists in one column, or as `pavd_z0`, `pavd_z_1`, `pavd_z0_5m` and so on."""
    if key in table and all(np.ndim(cell) == 1 for cell in table[key]):
        return np.stack(list(table.pop(key)))
    matches = [
        re.fullmatch(rf"(?i){key}_?(\d+)(_\d+m?)?", name.replace(" ", "_")) for name in table
    ]
    layers = sorted((int(one[1]), name) for one, name in zip(matches, table, strict=True) if one)
    if layers and (layers[0][0] > 1 or len(set(np.diff([place for place, _ in layers]))) > 1):
        raise InputError(f"The table lacks some layers of {key}; give all from the ground up.")
    profile = np.empty((len(table), len(layers)))
    for layer, (_, name) in enumerate(layers):
        profile[:, layer] = numbers(table, name)
        del table[name]
    return profile


def _shot_numbers(column: pd.Series) -> pd.Series:
    try:
        if column.dtype.kind == "f" and column.max() >= 2**53:
            raise ValueError
        return column.map(int).astype(np.uint64)
    except (ValueError, TypeError, OverflowError):
        raise InputError(
            "The table's shot numbers are missing or rounded, as a spreadsheet leaves them. "
            "Export them as text, or remove the column."
        ) from None


def _beams(column: pd.Series) -> pd.Series:
    """A beam goes by its name, or by the number that the name spells in binary."""
    spellings = {str(key): beam for beam in BEAMS for key in (beam, int(beam[4:], 2))}
    beams = column.astype(str).str.upper().str.removesuffix(".0").map(spellings)
    if (wrong := column[beams.isna()]).size:
        raise InputError(f"{wrong.iloc[0]!r} is not one of GEDI's beams, such as BEAM0101 or 5.")
    return beams


def _times(column: pd.Series) -> pd.Series:
    times = pd.to_datetime(column.astype(str), errors="coerce", utc=True, format="ISO8601")
    if (wrong := column[column.notna() & times.isna()]).size:
        raise InputError(
            f"Cannot read {wrong.iloc[0]!r} as a footprint's time; write it like 2020-07-06."
        )
    return times.dt.tz_localize(None)
