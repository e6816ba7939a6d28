"""A job's inputs, joined into one cube."""

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import xarray as xr

from vegcube.catalog.planned import Planned
from vegcube.cube.draft import Draft, Outcome, Task, fingerprint, lasting_chunks
from vegcube.cube.storage import Folder


class Inputs:
    """Plans on one grid, by role.

    A variable keeps its name unless an earlier input has it, and is then `<role>_<name>`. An input
    whose dates are not those of the first runs along `<role>_time`. `meanings` gives, by role,
    another name for the input's first variable. `newest_role` is that of the last sensor to carry
    the first input's record on, if any does.
    """

    def __init__(
        self, plans: Mapping[str, Planned], meanings: Mapping[str, str] = {}, newest_role: str = ""
    ) -> None:
        self.plans = plans
        self.first = next(iter(plans.values()))
        self.newest = plans[newest_role] if newest_role else self.first
        self.names: dict[str, dict[Hashable, Hashable]] = {}  # By role: its own name → the cube's.
        self.template: xr.Dataset = xr.Dataset()
        for role, plan in plans.items():
            part = plan.template
            self.names[role] = {
                name: f"{role}_{name}" if name in self.template else name for name in part.data_vars
            }
            if role in meanings:
                self.names[role][next(iter(part.data_vars))] = meanings[role]
            part = part.rename(self.names[role])
            if not self.template:
                self.template = part
                continue
            if "time" in part.dims and not part.indexes["time"].equals(
                self.template.indexes.get("time")
            ):
                part = part.rename(time=f"{role}_time")
            part = part.drop_vars(set(part.coords) & set(self.template.coords))
            self.template = self.template.merge(part, combine_attrs="override")

    def notes(self) -> list[str]:
        """What planning found that a reader should know."""
        return [
            sentence if len(self.plans) == 1 else f"[{role}] {sentence}"
            for role, plan in self.plans.items()
            for sentence in (*plan.notes, *plan.gaps())
        ]

    def skipped(self) -> list[str]:
        """Why planning left out any scenes."""
        return [text for plan in self.plans.values() for text in plan.skipped]

    def draft(self, folder: Folder, attrs: Mapping[str, Any]) -> Draft:
        """The draft of the cube, with the tasks of every input."""
        height, width = self.template.sizes["y"], self.template.sizes["x"]
        maps = sum(math.prod(data.shape[:-2]) for data in self.template.data_vars.values())
        chunks = lasting_chunks(folder, {"time": maps, "y": height, "x": width})
        tasks = [
            _renamed(task, self.names[role])
            for role, plan in self.plans.items()
            for task in plan.tasks(chunks)
        ]
        chunks |= {dim: chunks["time"] for dim in self.template.dims if dim not in chunks}
        return Draft(folder, self.template.assign_attrs(attrs), chunks, tasks)


def describe(plan: Planned) -> str:
    """What an input holds and when, in a line."""
    template = plan.template
    text = plan.description or ", ".join(map(str, template.data_vars))
    if product := template.attrs.get("product"):
        text = f"{product} {text}"
    if "time" in template.dims:
        time = template.indexes["time"]
        steps = f"{plan.period} periods" if plan.period else "dates"
        text += f", {len(time):,} {steps} from {time[0]!s:.10} to {time[-1]!s:.10}"
    if scenes := plan.scenes:
        older = f" ({len(plan.superseded):,} older versions left out)" if plan.superseded else ""
        text += f", in {len(scenes):,} scene{'s' * (len(scenes) > 1)}{older}"
    return text


def _renamed(task: Task, names: dict[Hashable, Hashable]) -> Task:
    return dataclasses.replace(
        task,
        fingerprint=fingerprint(task.fingerprint, names),
        work=functools.partial(_rename, task.work, names),
        names=tuple(names.values()),
        by_date=task.by_date
        and task.by_date._replace(place=fingerprint(task.by_date.place, names)),
    )


def _rename(
    work: Callable[..., Outcome], names: dict[Hashable, Hashable], **options: Any
) -> Outcome:
    outcome = work(**options)
    outcome.values = {names[name]: values for name, values in outcome.values.items()}
    return outcome
