"""The weather variables: how to tell them in a source, and how to get them into our units."""

import functools
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module, resources
from typing import NamedTuple

from vegcube.catalog.products import words

_DECLARED = tomllib.loads((resources.files(__package__) / "variables.toml").read_text("utf-8"))
_EXTREME = re.compile(r"(?:time: |daily[-_ ]?|\b(?=m..imum\b))(min|max)", re.IGNORECASE)
# These name the source's own step, whose length varies, so the values are amounts.
_PER_STEP = re.compile(r"(/| per )\s*(month|dekad|\d+ ?h[a-z]*)$| (month|dekad)\^?-1$")
# Each flux as an amount and as a rate, in our units. A kilogram of water on a square metre is 1 mm.
_FORMS = {
    "precipitation": {"mm": True, "kg m-2": True, "mm s-1": False, "kg m-2 s-1": False},
    "shortwave": {"J m-2": True, "W m-2": False},
}

FORECAST_SUMS = frozenset(_DECLARED["forecast_sums"])


@dataclass(frozen=True)
class Variable:
    """A declaration in variables.toml."""

    long_name: str
    standard_name: str
    units: str
    method: str
    limits: Sequence[float]
    names: Sequence[str]

    def attributes(self) -> dict[str, str]:
        described = {key: getattr(self, key) for key in ("long_name", "standard_name", "units")}
        return described | {"cell_methods": f"time: {self.method}"}


VARIABLES = {name: Variable(**table) for name, table in _DECLARED["variables"].items()}
FLUXES = frozenset(_FORMS)


class Conversion(NamedTuple):
    """From a source's units to ours. An amount is a sum over a step, unlike a rate or state."""

    scale: float
    offset: float
    is_amount: bool


@functools.lru_cache(maxsize=4096)
def spelled(label: str) -> str:
    """A label as variables.toml spells it."""
    return "_".join(words(label))


def recognise(
    labels: Sequence[str], remarks: str, own: Mapping[str, str]
) -> tuple[str, tuple[int, ...]] | None:
    """The variable that labels stand for, best label first; and how good the match is, lowest best.

    `remarks` may say that a plain temperature is a minimum or maximum. `own` holds a user's names.

    >>> recognise(["t2m"], "time: maximum", {})[0]
    'tmax'
    """
    keys = [spelled(label) for label in labels]
    for name, label in own.items():
        if spelled(label) in keys:
            return name, (-1, keys.index(spelled(label)))
    for place, key in enumerate(keys):
        for name, variable in VARIABLES.items():
            if key in variable.names and name not in own:
                return name, (0, place, variable.names.index(key))
    extreme = _EXTREME.search(remarks)
    name = f"t{extreme[1].lower()}" if extreme else "tmean"
    for place, key in enumerate(keys):
        if key in _DECLARED["temperatures"] and name not in own:
            return name, (1, place, _DECLARED["temperatures"].index(key))
    return None


def is_raw(units: str) -> bool:
    """Whether a forecast sum is still in ECMWF's units. Whoever changed them may have done more."""
    return spelled(units) in ("m", "j_m_2")


def assumed_units(labels: Sequence[str]) -> str:
    """The documented units of a source that doesn't state them, or else nothing."""
    return next(filter(None, (_DECLARED["assumed_units"].get(spelled(one)) for one in labels)), "")


@functools.cache
def conversion(name: str, units: str) -> Conversion | None:
    """How to convert a variable from these units, unless they can't be its units.

    >>> conversion("precipitation", "m")
    Conversion(scale=1000.0, offset=0.0, is_amount=True)
    """
    registry = import_module("cf_xarray.units").units  # Takes half a second.

    text = _DECLARED["spellings"].get(spelled(units), _PER_STEP.sub("", units.strip()))
    try:
        given = registry.parse_units(text)
    except Exception:  # pint's parser fails in many ways, from TokenError to AssertionError.
        return None
    for ours, is_amount in _FORMS.get(name, {VARIABLES[name].units: False}).items():
        if given.is_compatible_with(ours):
            zero, one = registry.Quantity([0.0, 1.0], given).m_as(ours).tolist()
            return Conversion(one - zero, zero, is_amount)
    return None
