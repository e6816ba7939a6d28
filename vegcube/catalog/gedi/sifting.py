"""Turn shots into measurements, and keep the good ones."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from vegcube.catalog.gedi.shots import (
    EPOCH,
    FULL_POWER,
    LAYER_METRES,
    VARIABLES,
    Shots,
    within,
)
from vegcube.cube.dates import Span
from vegcube.cube.errors import InputError

Beams = Literal["full-power", "all"]
Profile = Literal["pavd_z", "pai_z"]
Filters = dict[str, tuple[str, Callable[[pd.Series], Any]]]  # A column, and what passes in it.


def filters_for(
    span: Span, beams: Beams, sensitivity: float | None, quality: bool, degraded: bool
) -> Filters:
    if sensitivity and not 0 < sensitivity <= 1:
        raise InputError(f"sensitivity is a share from 0 to 1, such as 0.9, not {sensitivity}.")
    least = np.float32(sensitivity or 0)
    filters: dict[str, Any] = {
        "time": span != Span() and ("time", lambda time: span.contains(time.dt)),
        "beam": beams != "all" and ("beam", lambda beam: beam.isin(FULL_POWER)),
        "quality": quality and ("quality_flag", lambda flag: flag == 1),
        "degrade": not degraded and ("degrade_flag", lambda flag: flag == 0),
        "sensitivity": sensitivity and ("sensitivity", lambda share: share >= least),
        "fill": quality and ("complete", np.asarray),
    }
    return {name: rule for name, rule in filters.items() if rule}


def layers_between(heights: Sequence[float] | None) -> slice:
    if heights is None:
        return slice(None)
    ends = np.divide(heights, LAYER_METRES)
    if ends.shape != (2,) or (ends % 1).any() or not 0 <= ends[0] < ends[1]:
        raise InputError(
            f"heights must be a bottom and a top in steps of {LAYER_METRES} m, such as [0, 10], "
            f"not {heights}."
        )
    return slice(int(ends[0]), int(ends[1]))


def sift(
    filters: Filters, profile: Profile, layers: slice, number: int, read: Callable[[], list[Shots]]
) -> tuple[int, list[tuple[pd.DataFrame, dict[str, int], dict[str, int]]]]:
    """Each part of a file: its good shots, and by filter those removed and those not checked."""
    parts = []
    for shots in read():
        table, removed, unchecked = _measurements(shots, profile, layers), {}, {}
        for name, (column, passes) in filters.items():
            if column in table:
                good = passes(table[column])
                table, removed[name] = table[good], len(table) - int(good.sum())
            elif len(table):
                unchecked[name] = len(table)
        parts.append((table.drop(columns="complete"), removed, unchecked))
    return number, parts


def _measurements(shots: Shots, profile: Profile, layers: slice) -> pd.DataFrame:
    """The shots in physical units, with NaN for fill values."""
    table = shots.table.copy()
    if "delta_time" in table:
        seconds = table.pop("delta_time")
        table["time"] = EPOCH + pd.to_timedelta(seconds.where(seconds.between(0, 2e9)), unit="s")
    summed = "pavd" in table and layers == slice(None)  # A table's own sum stands.
    if (stored := shots.profiles.get(profile)) is not None:
        density = within(stored, *VARIABLES["pai"].valid)
        if profile == "pai_z":
            density = np.maximum(-np.diff(density, append=np.float32(0)), 0) / LAYER_METRES
        if (layers.start or 0) >= density.shape[1]:
            top = LAYER_METRES * density.shape[1]
            raise InputError(f"The profile ends at {top} m; give heights below that.")
        table["pavd"] = table.pavd if summed else density[:, layers].sum(axis=1)
        table = table.join(pd.DataFrame(density).add_prefix("pavd_z"))
    elif not summed and (layers != slice(None) or profile == "pai_z"):
        raise InputError(
            f"The footprints have no {profile} profile; leave out heights and profile."
        )
    for name in VARIABLES.keys() & set(table):
        table[name] = within(table[name], *VARIABLES[name].valid)
    if "sensitivity" in table:
        table["sensitivity"] = within(table.sensitivity, 0, 1)
    return table.assign(complete=table.filter(["pai", "pavd", "cover"]).notna().all(axis=1))
