"""Vector files, zipped or not."""

import zipfile
from pathlib import Path
from typing import Any

from vegcube.cube.errors import InputError


def read_layers(path: Path, role: str, columns: list[str] | None = None) -> list[Any]:
    """The GeoDataFrames of a vector file, which messages call by its role."""
    import geopandas
    import pyogrio.errors

    if not path.exists():
        raise InputError(f"The {role} {path} does not exist; check the path.")
    sources = [str(path)]
    if path.suffix.lower() in (".zip", ".kmz") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:  # GDAL doesn't look into a zipped folder.
            names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        vectors = [
            name for name in names if name.lower().endswith((".shp", ".kml", ".gpkg", ".geojson"))
        ]
        sources = [f"/vsizip/{{{path}}}/{name}" for name in vectors] or sources
    try:
        layers = [
            (source, name)
            for source in sources
            for name, kind in pyogrio.list_layers(source)
            if kind
        ]
        # A KML file's layers are only its folders.
        if len(layers) > 1 and path.suffix.lower() not in (".kml", ".kmz"):
            raise InputError(
                f"The {role} {path} has the layers {', '.join(name for _, name in layers)}; save "
                "the one that you mean by itself, or pass geopandas.read_file(path, layer=...)."
            )
        return [geopandas.read_file(source, layer=name, columns=columns) for source, name in layers]
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise InputError(f"Cannot read the {role} {path} as a vector file: {error}") from None
