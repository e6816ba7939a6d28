"""Recipes: what every job's has in common, and how one is read."""

import datetime
import inspect
import os
import tomllib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, get_type_hints

import pandas as pd
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)

from vegcube.catalog.area import Area
from vegcube.catalog.declarations import Table, explain
from vegcube.catalog.decoding import Quality
from vegcube.catalog.network import redact
from vegcube.catalog.plan import Plan
from vegcube.catalog.planned import Planned
from vegcube.catalog.planning import OnError, Request, plan_files, plan_stac
from vegcube.catalog.providers import Provider
from vegcube.cube.compositing import Method
from vegcube.cube.errors import InputError
from vegcube.cube.regridding import Resampling
from vegcube.pipelines.cluster import Cluster
from vegcube.pipelines.jobs import job_named


def _beside_recipe(value: Any, info: ValidationInfo) -> Any:
    """Paths are relative to the recipe. Anything else passes through."""
    if isinstance(value, list):
        return [_beside_recipe(part, info) for part in value]
    if not isinstance(value, str | os.PathLike) or "://" in os.fspath(value):
        return value
    return os.path.normpath(
        (info.context or {}).get("folder", Path.cwd()) / Path(value).expanduser()
    )


def _provider_or_path(value: Any, info: ValidationInfo) -> Any:
    path = _beside_recipe(value, info)
    named = isinstance(value, str) and Path(value).name == value and not Path(path).exists()
    return value if named or str(value) in Provider.built_in() else path


Catalogue = Annotated[Any, AfterValidator(_provider_or_path)]
Location = Annotated[str, BeforeValidator(_beside_recipe)]
Located = Annotated[Any, AfterValidator(_beside_recipe)]  # A path, or the thing itself.


class Options(Table):
    """A function's keyword options, as a table of a recipe."""

    model_config = ConfigDict(arbitrary_types_allowed=True, protected_namespaces=())

    def given(self, without: Collection[str] = ()) -> dict[str, Any]:
        """The keywords that the recipe sets."""
        return {name: getattr(self, name) for name in sorted(self.model_fields_set - set(without))}


def options_of(function: Callable[..., Any], without: Collection[str] = ()) -> Any:
    """The table of a function's or a class's keywords, so that they are declared only there."""
    hints = get_type_hints(function.__init__ if inspect.isclass(function) else function)
    fields: dict[str, Any] = {
        name: (hints[name], parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is not parameter.empty and name not in without
    }
    return create_model(function.__name__, __base__=Options, **fields)


class Source(Table):
    """An input of a job: the arguments of `open_stac` or of `open_files`."""

    stac: Catalogue = None  #: A provider's name, an API's URL or a catalogue. Give this or `files`.
    files: Located = None  #: A file, a folder, a glob, or a list of them.
    #: A product's name, or a table that declares one. By default, the one that the files are named
    #: after.
    product: str | dict[str, Any] | None = None
    index: str | None = None  #: The index to read, such as "ndvi".
    bands: list[str] | None = None  #: Further bands, indices or QA layers, or the quality "weight".
    #: A vector file, or [west, south, east, north] in degrees. Pixels outside are missing.
    aoi: Located = None
    #: A span such as "2001/2020". With an open end, "2001/..", each run follows new data.
    time: str | int | datetime.date | list[Any] | None = None
    #: The grid's CRS, such as "EPSG:32613". By default, the source's own.
    crs: str | int | None = None
    #: The side of a pixel, in the units of the CRS. By default, the source's own.
    resolution: float | None = None
    #: "day", "week", "8-day", "dekad", "half-month", "16-day", "month" or "year". By default the
    #: product's own, and dekads for Sentinel-2. Other dates get the calendar that they follow, or
    #: days if that would merge any two.
    period: str | None = None
    #: Keep good and marginal pixels, only good ones, or with "none" all.
    quality: Quality = "usable"
    #: By default "average" onto a coarser grid, and else "nearest".
    resampling: Resampling | None = None
    composite: Method = "mean"  #: How the scenes of one period are combined.
    on_error: OnError = "raise"  #: With "skip", go on without a scene that can't be read.
    collection: str | None = None  #: The STAC collection's id, where the product doesn't tell it.
    #: The date of each band or file, as a list or a text file, where their names hold none.
    dates: Any = None
    layers: list[str] | None = None  #: What each unnamed band of a file is, in order.
    #: Sentinel-2's processing baseline, such as "04.00", where the files' names don't hold it.
    baseline: str | None = None

    @field_validator("dates")
    @classmethod
    def _list_or_path(cls, value: Any, info: ValidationInfo) -> Any:
        return value if isinstance(value, list) else _beside_recipe(value, info)

    @field_validator("quality", mode="before")
    @classmethod
    def _no_masking(cls, value: Any) -> Any:
        # TOML has no null.
        return None if value is False or str(value).lower() == "none" else value

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.stac is None) == (self.files is None):
            raise ValueError(
                'give either stac = "a provider, URL or catalogue" or files = "a folder".'
            )
        others = {"collection"} if self.stac is None else {"dates", "layers", "baseline"}
        if stray := sorted(others & self.model_fields_set):
            origin = "files" if self.stac is None else "stac"
            raise ValueError(f"{stray[0]} doesn't apply to {origin}; remove it.")
        return self

    def but(self, **changes: Any) -> Self:
        """The same table with some keys changed."""
        return self.model_copy(update=changes)

    def plan(self, *, like: Plan | None = None, index: str | None = None) -> Plan:
        """Plan the input on regular periods: on its own grid, or else on that of `like`."""
        bands = [*filter(None, [self.index or index]), *(self.bands or ())] or None
        # A job reports on the area, so a box masks as any polygon does.
        area = None if self.aoi is None else Area(Area.of(self.aoi).geometry)
        request = Request(
            bands,
            area,
            self.time or (like and like.span),
            self.crs,
            self.resolution,
            like and like.grid,
            self.period,
            self.quality,
            self.resampling,
            self.composite,
            self.on_error,
        )
        if self.stac is not None:
            plan = plan_stac(self.stac, self.product, request, collection=self.collection)
        else:
            naming = {"dates": self.dates, "layers": self.layers, "baseline": self.baseline}
            plan = plan_files(self.files, self.product, request, **naming)
        if plan.period is None and not plan.is_static:
            # With every period on the axis, a late scene fills its place and moves no other.
            plan = plan.by_period(plan.usual_period)
        return plan

    def plan_series(self, index: str, like: Plan | None = None) -> Plan:
        """Plan an input that must have dates. `index` is read unless the table names any band."""
        plan = self.plan(like=like, index=None if self.bands else index)
        if plan.period is None:
            raise InputError("The source is one map with no date; give a series of them.")
        return plan

    def plan_first_band(self, like: Plan) -> Plan:
        """Plan only the first of the input's bands."""
        plan = self.plan(like=like)
        first, *others = map(str, plan.template.data_vars)
        return self.but(index=first, bands=None).plan(like=like) if others else plan

    def plan_classes(self, like: Plan) -> Plan:
        """Plan a map of classes, which must never be averaged."""
        return self.but(resampling=self.resampling or "mode").plan_first_band(like)


class WeatherSource(Source):
    """An input of weather: the arguments of `open_weather`."""

    #: The variables to read. By default, those that the job uses and the source allows.
    variables: list[str] | None = None
    #: The source's own name for a variable, such as `{ precipitation = "Regen" }`.
    names: dict[str, str] | None = None
    #: The source's units for a variable, such as `{ precipitation = "mm/day" }`.
    units: dict[str, str] | None = None
    #: One label along a further dimension, or the values that STAC items' properties must have.
    select: dict[str, Any] | None = None
    #: What each value stands for, if the dates don't tell: "3h", "day", "dekad" or "month".
    step: str | None = None
    #: What rain and radiation are summed over, if the source doesn't tell: "ending", "starting",
    #: "since-midnight" or "per-day".
    accumulation: str | None = None
    #: A duration such as "8h" to add to the stamps, which gives local days.
    shift: str | None = None

    def plan(self, *, like: Plan | None = None, index: str | None = None) -> Any:
        from vegcube.catalog.weather.plan import plan_weather

        given = {name: getattr(self, name) for name in self.model_fields_set - {"stac", "files"}}
        inherited = {"like": like.grid, "time": like.span} if like else {}
        return plan_weather(self.stac or self.files, **inherited | given)


@contextmanager
def in_table(role: str) -> Iterator[None]:
    """Say which table of the recipe a mistake is in."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In [{role}]: {error}") from None


def with_bands(plan: Plan, bands: Iterable[str]) -> Plan:
    """The plan of other bands of the same scenes."""
    decoder = replace(plan.reader.decoder, bands=tuple(dict.fromkeys(bands)))
    return replace(plan, reader=replace(plan.reader, decoder=decoder))


class Recipe(Table):
    """The keys of every job."""

    job: str  #: The job's name. It must stand above any table.
    output: Location  #: A new or empty folder, an earlier run's, or `s3://bucket/prefix`.
    title: str | None = None  #: The report's title.
    note: str | None = None  #: A line that stands at the top of the report.
    #: Refuse a job whose stores, at 80% of their uncompressed size, would not fit on the disk.
    check_disk: bool = True
    retrain: bool = False  #: Fit models again, although an earlier run has.
    #: A duration such as "40D", or a number of days. Older data is published with exit status 4.
    max_age: Any = None
    cluster: Cluster = Cluster()  #: Where the work runs. By default, on this machine's threads.

    @field_validator("max_age")
    @classmethod
    def _duration(cls, value: Any) -> pd.Timedelta:
        with suppress(ValueError):
            age = pd.Timedelta(f"{value}D" if str(value).isdecimal() else str(value))
            if age >= pd.Timedelta(days=1):  # "2m" is two minutes.
                return age
        raise ValueError(f'write a day or more, such as "40D", not {value!r}.')

    meanings: ClassVar[Mapping[str, str]] = {}  # By role, what the job calls an input's variable.

    def input_tables(self) -> list[Any]:
        """The tables that name files or a catalogue, but for zones, which no model learns from."""
        tables = (
            table
            for name, value in self
            if name != "zones"
            for table in (value if isinstance(value, list | tuple) else [value])
        )
        return [
            redact(table.model_dump())
            for table in tables
            if hasattr(table, "files") or hasattr(table, "stac")
        ]

    @property
    def newest_role(self) -> str:
        """The input that carries the first one's record on to the present, if any does."""
        return ""

    def other_inputs(self) -> object:
        """The content of what the job reads besides its cube, or None if only a run can tell."""
        return None

    def plans(self) -> Mapping[str, Planned]:
        """The plan of each input by its role. The first sets the grid and the cube's `time`."""
        raise NotImplementedError


def read_recipe(recipe: str | os.PathLike[str] | Mapping[str, Any] | Recipe) -> Recipe:
    """Check a recipe, given as a TOML file or as a dictionary."""
    if isinstance(recipe, Recipe):
        return recipe
    if isinstance(recipe, Mapping):
        table, name, folder = recipe, "the recipe", Path.cwd()
    else:
        path = Path(recipe).expanduser().absolute()
        table, name, folder = _read_toml(path), path.name, path.parent
    if "job" not in table:
        raise InputError(
            f'In {name}: start with a line such as job = "monitor", above any [table].'
        )
    model = job_named(table["job"]).recipe
    try:
        return model.model_validate(table, context={"folder": folder})
    except ValidationError as error:
        raise InputError(f"In {name}: {explain(error, model)}") from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"Cannot read the recipe {path}: {error.strerror}. `vegcube init monitor` prints one."
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text; save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path.name} is not valid TOML: {error}. "
            'Text goes in straight "quotes", and paths take forward slashes.'
        ) from None
