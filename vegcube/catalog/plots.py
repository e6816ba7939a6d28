"""Field plots: a table with a point for each row."""

import os
import warnings
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import pyproj
from numpy.typing import NDArray

from vegcube.catalog.numerals import Decimal
from vegcube.catalog.tables import column_name, find_column, numbers, read_table
from vegcube.cube.errors import DataWarning, InputError
from vegcube.cube.grid import LONGITUDE_LATITUDE, project

_LONGITUDES = ("longitude", "lon", "long", "lng", "decimal_longitude", "longitud", "lon_dd")
_LATITUDES = ("latitude", "lat", "decimal_latitude", "latitud", "lat_dd")
_EASTINGS = ("x", "easting", "east", "x_utm", "utm_x", "utm_e", "x_coord", "point_x", "x_m")
_NORTHINGS = ("y", "northing", "north", "y_utm", "utm_y", "utm_n", "y_coord", "point_y", "y_m")
_DEGREES_ACROSS = 5  # As metres, so small a span would be no survey at all.
_STRAY = 20  # Times the distance from the middle within which most plots lie.
_MARGIN = 10  # Degrees by which people stretch a projection past its own area.


def read_plots(
    path: str | os.PathLike[str] | pd.DataFrame,
    *,
    x: str | None = None,
    y: str | None = None,
    crs: Any = None,
    sheet: str | None = None,
    decimal: Decimal | None = None,
    encoding: str | None = None,
) -> geopandas.GeoDataFrame:
    """Read plots from a text table, a spreadsheet or a vector file, as points.

    Rows without a position are left out, with a warning.

    Parameters
    ----------
    x, y
        The columns of eastings or longitudes, and of northings or latitudes. The usual names are
        found without help.
    crs
        That of the coordinates. Degrees are taken as WGS 84. Other numbers without a CRS, and any
        with `crs="local"`, are metres on a grid of the survey's own.
    sheet, decimal, encoding
        A spreadsheet's sheet, the decimal mark and a text's encoding, where they can't be told.
    """
    plots = locate(read_table(path, sheet=sheet, decimal=decimal, encoding=encoding), x, y, crs)
    if lost := int(plots.geometry.isna().sum()):
        message = f"{lost} of {len(plots)} rows have no coordinates, and are left out."
        warnings.warn(message, DataWarning, stacklevel=2)
    return plots[plots.geometry.notna()].reset_index(drop=True)


def locate(
    table: pd.DataFrame, x: str | None = None, y: str | None = None, crs: Any = None
) -> geopandas.GeoDataFrame:
    """Give each row its point, or None. A plot that is drawn as a polygon stands at its centre."""
    if isinstance(table, geopandas.GeoDataFrame) and x is None and y is None:
        centres = table.geometry.set_crs(None, allow_override=True).centroid
        east, north, crs, in_degrees = centres.x, centres.y, table.crs or crs, False
        table = table.drop(columns=table.geometry.name)
    else:
        x = _axis(table, "x", x, _LONGITUDES, _EASTINGS, crs)
        y = _axis(table, "y", y, _LATITUDES, _NORTHINGS, crs)
        if find_column(table[[x]], *_LATITUDES) and find_column(table[[y]], *_LONGITUDES):
            x, y = y, x
        east, north = numbers(table, x), numbers(table, y)
        in_degrees = bool(find_column(table[[x]], *_LONGITUDES))
    placed = (east.notna() & north.notna()).to_numpy()
    if not placed.any():
        raise InputError("No row of the table has both coordinates; check the columns x and y.")
    known = np.column_stack([east, north])[placed]
    system = _system(known, crs, in_degrees)
    _check_strays(known)
    points = geopandas.GeoSeries.from_xy(east, north, crs=system).where(placed)
    table = pd.DataFrame(table).drop(columns="geometry", errors="ignore")
    return geopandas.GeoDataFrame(table, geometry=points)


def _axis(
    table: pd.DataFrame, axis: str, name: str | None, angles: Any, lengths: Any, crs: Any
) -> str:
    """A table may have both kinds of coordinates; the CRS then says which are meant."""
    if name is not None:
        return column_name(table, name)
    system = _parse(crs)
    projected = crs is not None and not (system and system.is_geographic)
    if found := find_column(table, *(lengths + angles if projected else angles + lengths)):
        return found
    raise InputError(
        f"Name the column that holds the plots' {angles[0]}s or {lengths[1]}s, as {axis}=. "
        f"The table has {', '.join(map(str, table.columns[:30]))}."
    )


def _parse(crs: Any) -> pyproj.CRS | None:
    try:
        return None if crs is None or str(crs) == "local" else pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError:
        raise InputError(f'Unknown crs {crs!r}; give one such as "EPSG:32633".') from None


def _system(points: NDArray, crs: Any, named_degrees: bool) -> pyproj.CRS | None:
    """The points' CRS, once it is sure that they make sense in it."""
    system, small = _parse(crs), bool((np.abs(points) <= 180).all())
    span = "x {:g} to {:g} and y {:g} to {:g}".format(*np.sort(points, axis=0)[[0, -1]].T.ravel())
    like_degrees = small and 0 < np.ptp(points, axis=0).max() < _DEGREES_ACROSS
    if crs is None and (named_degrees or like_degrees):
        system = pyproj.CRS(LONGITUDE_LATITUDE)
    elif crs is None and small and np.abs(points[:, 1]).max() <= 90:
        raise InputError(
            f'The plots span {span}, which could be degrees or metres; give crs="EPSG:4326" for '
            'degrees, or crs="local" for metres.'
        )
    if system is None:
        return None
    if like_degrees and not system.is_geographic:
        raise InputError(
            f"The plots span {span}, which are degrees and not {system.name}; give the CRS that "
            'the table is in, crs="EPSG:4326".'
        )
    if not (inside := _inside(points, system)).all():
        first = points[~inside][0]
        swapped = _inside(points[~inside, ::-1], system).all()
        raise InputError(
            f"{(~inside).sum()} of {len(points)} plots lie outside {system.name}, the first at x "
            f"{first[0]:.10g}, y {first[1]:.10g}. "
            + (
                "Their coordinates seem swapped: x is the longitude or easting."
                if swapped
                else "Correct them, or give the crs that they are in."
            )
        )
    return system


def _check_strays(points: NDArray) -> None:
    """Refuse the few plots that lie far off for a plain reason."""
    middle = np.median(points, axis=0)
    as_given, swapped = (np.hypot(*(one - middle).T) for one in (points, points[:, ::-1]))
    limit = _STRAY * np.quantile(as_given, 0.75)
    causes = {
        "Its x and y seem swapped": swapped < limit,
        "Leave the cells empty if its position is unknown": (points == 0).all(axis=1),
    }
    for advice, fits in causes.items():
        for x, y in points[(as_given > limit) & fits & (limit > 0)][:1]:
            raise InputError(f"The plot at x {x:.10g}, y {y:.10g} is far from the rest. {advice}.")


def _inside(points: NDArray, system: pyproj.CRS) -> NDArray[np.bool_]:
    if system.is_geographic:
        return (np.abs(points) <= (360, 90)).all(axis=1)
    if (area := system.area_of_use) is None:
        return np.ones(len(points), bool)
    longitude, latitude = project(points[:, 0], points[:, 1], system, LONGITUDE_LATITUDE)
    with np.errstate(invalid="ignore"):  # A point with no place is infinite.
        eastward = (longitude - area.west + _MARGIN) % 360
    width = (area.east - area.west) % 360 or 360
    between = (area.south - _MARGIN <= latitude) & (latitude <= area.north + _MARGIN)
    return between & (eastward <= width + 2 * _MARGIN)
