"""Tables as people save them: text with any separator, spreadsheets and vector files."""

import csv
import os
import unicodedata
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import python_calamine

from vegcube.catalog.cells import columns_of, sheet_rows, text_rows
from vegcube.catalog.numerals import NUMBERS, Decimal, as_cells, typed
from vegcube.catalog.vectors import read_layers
from vegcube.cube.errors import InputError, check_choice, suggest
from vegcube.cube.extras import require

_SPREADSHEETS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_VECTORS = {".shp", ".gpkg", ".geojson", ".json", ".kml", ".kmz", ".zip", ".fgb", ".gml", ".gdb"}
_PARQUET = {".parquet", ".geoparquet"}


def read_table(
    path: str | os.PathLike[str] | pd.DataFrame,
    *,
    sheet: str | None = None,
    decimal: Decimal | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a text table, a spreadsheet, Parquet or a vector file, which gives a GeoDataFrame.

    Titles, footnotes and empty rows are left out. A column becomes numbers if all its cells are
    numbers or gaps; whole numbers stay exact, and codes such as 007 stay text.

    Parameters
    ----------
    sheet
        Of a spreadsheet; the one with most cells by default.
    decimal
        The decimal mark, for a file whose numbers all read either way, as 1,234 does.
    encoding
        Of a text file that is neither Unicode nor Windows' Western European.
    """
    if isinstance(path, pd.DataFrame):
        return path.rename(columns=str).reset_index(drop=True)
    file = Path(path).expanduser()
    if decimal is not None:
        check_choice("decimal mark", decimal, NUMBERS)
    if not file.exists():
        raise InputError(f"The table {file} does not exist; check the path.")
    if file.suffix.lower() in _PARQUET:
        table = _read_parquet(file)
    elif file.suffix.lower() in _VECTORS:
        table = pd.concat(read_layers(file, "table") or [pd.DataFrame()], ignore_index=True)
        texts = {name: as_cells(table[name]) for name in table.select_dtypes(["object", "string"])}
        table = table.assign(**typed(texts, decimal, ".", file))
    else:
        try:
            spreadsheet = file.suffix.lower() in _SPREADSHEETS
            rows, usual = sheet_rows(file, sheet) if spreadsheet else text_rows(file, encoding)
        except (OSError, csv.Error, python_calamine.CalamineError) as error:
            raise InputError(f"Cannot read {file} as a table ({error}); save it again.") from None
        table = pd.DataFrame(typed(columns_of(rows, file), decimal, usual, file))
    if table.empty:
        raise InputError(f"{file} holds no rows of data; check that it is the right file.")
    return table


def find_column(table: pd.DataFrame, *names: str) -> str | None:
    """The column with the first of these names, whatever its case, accents and punctuation.

    >>> find_column(pd.DataFrame(columns=["Plot ID", "Höhe"]), "height", "hohe")
    'Höhe'
    """
    for name in names:
        found = [name] if name in table else [one for one in table if _key(one) == _key(name)]
        if len(found) > 1:
            raise InputError(f"The columns {found} all read as {name!r}; name one exactly.")
        if found:
            return found[0]
    return None


def column_name(table: pd.DataFrame, name: str) -> str:
    """The table's own spelling of a column that must be there."""
    if (found := find_column(table, name)) is None:
        raise InputError(f"The table has no column {name!r}. {suggest(name, map(str, table))}")
    return found


def numbers(table: pd.DataFrame, name: str) -> pd.Series:
    """A column as floats with NaN for gaps, or an error that points at the text in it."""
    column = table[column_name(table, name)]
    values = pd.to_numeric(column, errors="coerce").astype(float)
    if len(wrong := np.flatnonzero(column.notna() & ~np.isfinite(values))):
        others = f" and {len(wrong) - 1} more such cells" * (len(wrong) > 1)
        raise InputError(
            f"The column {column.name!r} must hold numbers, but data row {wrong[0] + 1} has "
            f"{str(column.iloc[wrong[0]])!r}{others}; put a plain number, or leave the cell empty."
        )
    return values


def _key(name: object) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", str(name)).casefold()))


def _read_parquet(file: Path) -> pd.DataFrame:
    try:
        metadata = require("pyarrow.parquet", "parquet").read_schema(file).metadata or {}
        table = (geopandas if b"geo" in metadata else pd).read_parquet(file)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {file} as Parquet ({error}); save it again.") from None
    return table.reset_index(drop=table.index.names == [None])
