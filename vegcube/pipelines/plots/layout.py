"""Choose the map's grid, and plan each input onto it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from odc.geo.geom import Geometry

from vegcube.catalog.area import Area
from vegcube.catalog.plan import Plan
from vegcube.catalog.planned import Planned
from vegcube.cube.discs import pixel_places
from vegcube.cube.errors import InputError
from vegcube.cube.grid import LONGITUDE_LATITUDE
from vegcube.cube.metres import moved, pixel_sides
from vegcube.models.spatial.moran import round_number
from vegcube.pipelines.plots.layers import Layers, PolygonLayers, RasterLayers
from vegcube.pipelines.plots.recipe import PlotsRecipe
from vegcube.pipelines.plots.survey import Polygons, Survey
from vegcube.pipelines.recipe import Source, in_table

VISIBLE_INDICES = ["vdvi", "exg", "rgri", "exgr", "veg", "cive", "ngrdi"]
MOST_CELLS = 10**9

_CELLS_ACROSS = 400  # Of a map with no raster or plot size to go by.
_MARGIN = 0.05  # Around the plots, as a share of their span.
_IMAGERY_MARGIN = 0.5


def plan_layers(recipe: PlotsRecipe) -> Mapping[str, Planned]:
    survey, radius = recipe.survey, recipe.plots.plot_radius or 0
    if not np.ptp(survey.points, axis=0).any():
        raise InputError("All plots have the same coordinates; check plots.x and plots.y.")
    area = _area(survey, bool(recipe.rasters()))
    reach = shapely.box(*shapely.total_bounds([area, shapely.multipoints(survey.points)]))
    reach = Geometry(reach.buffer(2 * radius, join_style="mitre"), survey.crs)
    sources = {role: _plan(role, source, reach) for role, source in recipe.rasters().items()}
    for role, polygons in ("zones", survey.zones), ("stands", survey.stands):
        if polygons:
            _check_polygons(role, polygons, survey)
    for role, plan in sources.items():
        _check_raster(role, plan, survey)
        if not survey.zones:
            area &= _footprint(plan, survey, area)

    grid = _grid(recipe, area, list(sources.values()))
    where, zones = (grid, survey.points), survey.zones
    first = PolygonLayers(*where, zones, notes=list(zones.notes)) if zones else Layers(*where)
    first.description = f"{survey.name} on {len(survey.points):,} plots" + (
        f", in {len(zones.shapes):,} compartments" if zones else ""
    )
    layers = {"plots": first}
    for role, plan in sources.items():
        layers[role] = RasterLayers(*where, plan, radius, role == "terrain")
    return layers | ({"stands": PolygonLayers(*where, survey.stands)} if survey.stands else {})


def _area(survey: Survey, imagery: bool) -> Any:
    """The box to map: that of the compartments or the stands, or else one about the plots."""
    if polygons := survey.zones or survey.stands:
        return shapely.box(*shapely.total_bounds(polygons.shapes))
    margin = np.ptp(survey.points, axis=0).max() * (_IMAGERY_MARGIN if imagery else _MARGIN)
    return shapely.box(*survey.points.min(axis=0) - margin, *survey.points.max(axis=0) + margin)


def _plan(role: str, source: Source, reach: Geometry) -> Plan:
    changes: dict[str, Any] = {}
    if source.stac is not None and source.aoi is None:
        changes["aoi"] = Area.of(reach)
    if role == "source" and not (source.index or source.bands):
        changes["bands"] = VISIBLE_INDICES
    if role == "terrain":  # Small whole numbers are no classes here.
        changes["resampling"] = source.resampling or "bilinear"
    with in_table(role):
        plan = source.but(**changes).plan()
    if role == "terrain" and len(plan.template) > 1:
        raise InputError(f"[terrain] has {list(plan.template)}; name the elevation in bands.")
    if flags := [name for name, layer in plan.template.items() if layer.dtype.kind != "f"]:
        raise InputError(f"[{role}] {flags[0]} is a quality layer, not a predictor; leave it out.")
    return plan


def _footprint(plan: Plan, survey: Survey, area: Any) -> Any:
    """The box of the part of the area that a raster covers, however large the raster is."""
    west, south, east, north = area.bounds
    lattice = np.mgrid[west:east:201j, south:north:201j].reshape(2, -1).T
    covered = np.vstack([lattice, survey.points])
    covered = covered[_on_raster(plan, covered, survey.crs)]
    step = np.array([east - west, north - south]) / 200
    return shapely.box(*covered.min(axis=0) - step, *covered.max(axis=0) + step)


def _grid(recipe: PlotsRecipe, area: Any, sources: list[Plan]) -> GeoBox:
    """Cells have a plot's area, unless every raster is coarser than that."""
    west, south, east, north = area.bounds
    pixels = [
        min(pixel_sides(one.grid, one.grid.height / 2, one.grid.width / 2)) for one in sources
    ]
    side = (recipe.plots.plot_radius or 0) * math.sqrt(math.pi)
    coarse = (
        min(pixels) if pixels else round_number(max(east - west, north - south) / _CELLS_ACROSS)
    )
    side = recipe.resolution or float(f"{max(side, float(coarse)):.3g}")
    grid = GeoBox.from_bbox(area.bounds, recipe.survey.crs, resolution=side)
    if grid.height * grid.width > MOST_CELLS:
        raise InputError(
            f"The map would have {grid.height:,} × {grid.width:,} cells of {side:g} m, past the "
            f"limit of {MOST_CELLS:,}. Look for a stray plot, or give a coarser resolution."
        )
    return grid


def _on_raster(plan: Plan, points: NDArray, crs: Any) -> NDArray[np.bool_]:
    return pixel_places(plan.grid, moved(points, crs, plan.grid.crs))[1]


def _check_raster(role: str, plan: Plan, survey: Survey) -> None:
    if not _on_raster(plan, survey.points, survey.crs).any():
        raise _apart(role, survey, _on_raster(plan, _swapped(survey), survey.crs).any())


def _check_polygons(role: str, polygons: Polygons, survey: Survey) -> None:
    def meets(points: NDArray) -> bool:
        return bool(polygons.at(points).notna().any(axis=None))

    if not meets(survey.points):
        raise _apart(role, survey, meets(_swapped(survey)))


def _swapped(survey: Survey) -> NDArray:
    points = survey.plots.get_coordinates().to_numpy()[:, ::-1]
    return moved(points, survey.plots.crs, survey.crs) if survey.plots.crs else points


def _apart(role: str, survey: Survey, swapped: Any) -> InputError:
    where = ""
    if survey.plots.crs:
        longitude, latitude = moved(survey.points[:1], survey.crs, LONGITUDE_LATITUDE)[0]
        where = f"; the first is at longitude {longitude:.3f}, latitude {latitude:.3f}"
    fix = (
        "Their x and y are swapped: x is the longitude." if swapped else "Check their x, y and crs."
    )
    return InputError(f"No plot lies within [{role}]{where}. {fix}")
