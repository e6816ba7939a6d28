"""The recipe and API references, as blocks of Markdown that are made from the code."""

import collections.abc
import datetime
import inspect
import itertools
import json
from typing import Annotated, Any, Literal, get_args, get_origin

from docstring_parser import numpydoc
from pydantic import BaseModel, ByteSize, Secret
from sphinx.pycode import ModuleAnalyzer
from sphinx.util.logging import getLogger

import vegcube
from vegcube.cube.indices import INDICES
from vegcube.pipelines.cluster import Cluster
from vegcube.pipelines.jobs import JOB_NAMES, job_named
from vegcube.pipelines.recipe import Recipe, Source, WeatherSource

_PUBLIC = {
    name: (module.__name__, getattr(module, name))
    for module in (vegcube, vegcube.models)
    for name in module.__all__
    if name != "models"
}
_SHARED = {WeatherSource: "[weather input](#weather-inputs)", Source: "[input](#inputs)"}
_LISTS = list, tuple, collections.abc.Sequence
_KINDS = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "text",
    ByteSize: "text",
    datetime.date: "date",
    Any: "text",
    **dict.fromkeys(_LISTS, "list"),
    **dict.fromkeys((dict, collections.abc.Mapping, Secret), "table"),
}


def recipes():
    yield "## Every job"
    yield from _keys(Recipe)
    yield "### `[cluster]`"
    yield _meaning(Recipe, "cluster")
    yield from _keys(Cluster)
    yield "### Inputs"
    yield "`[source]` and the other tables that name rasters take these keys."
    yield from _keys(Source)
    yield "### Weather inputs"
    yield (
        "These take an input's `stac`, `files`, `aoi`, `time`, `collection` and `resampling`, "
        "and the keys below."
    )
    yield from _keys(WeatherSource, Source)
    for job in JOB_NAMES:
        recipe = job_named(job).recipe
        yield f"## The {job} job"
        yield from _keys(recipe, Recipe)
        for name, field in recipe.model_fields.items():
            if (table := _table_in(field.annotation)) and name not in Recipe.model_fields:
                repeats = get_origin(field.annotation) in _LISTS
                base = next((base for base in _SHARED if issubclass(table, base)), None)
                yield f"### `[[{name}]]`" if repeats else f"### `[{name}]`"
                yield " ".join(
                    [_meaning(recipe, name)]
                    + ["This table is required."] * field.is_required()
                    + [f"It takes the keys of any {_SHARED.get(base)}."] * bool(base)
                )
                yield from _keys(table, base)


def api():
    for module, members in itertools.groupby(_PUBLIC.items(), lambda item: item[1][0]):
        yield f"## {module}"
        for name, (_, member) in sorted(members, key=lambda item: item[0].lower()):
            kind = "class" if inspect.isclass(member) else "function"
            options = f"   :members: {_own(member)}" if kind == "class" and _own(member) else ""
            yield f"```{{eval-rst}}\n.. auto{kind}:: {module}.{name}\n{options}\n```"
    yield "## Spectral indices"
    rows = (
        (f"`{name}`", index.title, ", ".join(index.bands), "{:g} to {:g}".format(*index.valid))
        for name, index in INDICES.items()
    )
    yield _table(("Name", "Index", "Bands", "Valid range"), rows)


def _own(cls):
    """A class's public methods, without those of scikit-learn and of `Model`, which has its own."""
    owners = [cls, *(base for base in cls.__mro__ if base is not vegcube.models.Model)]
    names = (
        name
        for owner in owners
        for name, member in vars(owner).items()
        if name[0] != "_" and getattr(member, "__module__", "").startswith("vegcube")
    )
    return ", ".join(dict.fromkeys(names))


def _keys(table, base=None):
    """A table of the plain keys that are not `base`'s."""
    rows, first_with = [], {}
    for name, field in table.model_fields.items():
        if not (_table_in(field.annotation) or (base and name in base.model_fields)):
            meaning = _meaning(table, name)
            if first_with.setdefault(meaning, name) != name:
                meaning = f"See `{first_with[meaning]}`."
            kinds = ", ".join(dict.fromkeys(_kinds(field.annotation)))
            rows.append((f"`{name}`", kinds, _default(field), meaning))
    if rows:
        yield _table(("Key", "Type", "Default", "Meaning"), rows)


def _meaning(table, name):
    """A key's `#:` comment, or its entry in the docstring of the function that the table is for."""
    for owner in table.__mro__:
        comments = ModuleAnalyzer.for_module(owner.__module__).find_attr_docs()
        if lines := comments.get((owner.__qualname__, name)):
            return " ".join(lines).strip()
        if owner.__name__ in _PUBLIC:
            for entry in numpydoc.parse(_PUBLIC[owner.__name__][1].__doc__).params:
                if name in entry.arg_name.split(", "):
                    return " ".join(entry.description.split())
        if owner.__base__ is BaseModel:
            break
    getLogger(__name__).warning("%s.%s has no description", table.__name__, name)
    return name


def _table_in(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_table_in, get_args(annotation))), None)


def _kinds(annotation):
    """What TOML may hold for a type. Types that only Python can give are left out."""
    origin, parts = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Literal:
        return [f"`{json.dumps(value)}`" for value in parts if value is not None]
    if origin in _KINDS:
        return [_KINDS[origin]]
    return [kind for part in parts[: 1 if origin is Annotated else None] for kind in _kinds(part)]


def _default(field):
    if field.is_required():
        return "required"
    unset = field.default is None or isinstance(field.default, Secret)
    return "–" if unset else f"`{json.dumps(field.default)}`"


def _table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
