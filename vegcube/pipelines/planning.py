"""What a recipe will do, worked out without reading pixels."""

import shutil
from dataclasses import dataclass

from rich.filesize import decimal

from vegcube.cube.errors import InputError
from vegcube.cube.grid import is_geographic
from vegcube.cube.storage import Folder
from vegcube.pipelines.inputs import Inputs, describe
from vegcube.pipelines.jobs import job_named
from vegcube.pipelines.recipe import Recipe

_COMPRESSED = 0.8  # What is left of noisy float32 measurements in a store.


@dataclass(frozen=True)
class JobPlan:
    """A job that has passed every check that needs no pixels."""

    recipe: Recipe
    inputs: Inputs
    bytes_to_write: int  # Before compression.

    @classmethod
    def of(cls, recipe: Recipe) -> "JobPlan":
        output = Folder.at(recipe.output)
        output.check_ours("output")
        inputs = Inputs(recipe.plans(), recipe.meanings, recipe.newest_role)
        if recipe.max_age is not None and inputs.newest.last_day is None:
            raise InputError("The job's first input has no dates to be too old; remove max_age.")
        template = inputs.template
        per_pixel = job_named(recipe.job).check(recipe, template)
        cube = sum(data.nbytes for data in template.data_vars.values())
        plan = cls(recipe, inputs, cube + per_pixel * template.sizes["y"] * template.sizes["x"])
        if recipe.check_disk:
            plan._check_disk(output)
        return plan

    def facts(self) -> dict[str, str]:
        """The plan in a few lines."""
        facts = {"Job": self.recipe.job, "Grid": self.grid_in_words()}
        for role, plan in self.inputs.plans.items():
            facts[role.capitalize()] = describe(plan)
        to_read = sum(plan.bytes_to_read for plan in self.inputs.plans.values())
        return facts | {
            "To read": f"{decimal(to_read)} before compression, on a first run",
            "To write": f"{decimal(self.bytes_to_write)} before compression",
            "Output": self.recipe.output,
        }

    def grid_in_words(self) -> str:
        grid = self.inputs.first.grid
        assert grid.crs
        crs = grid.crs.proj
        name = crs.name
        if crs.coordinate_operation and name.lower() in ("unnamed", "unknown", "undefined"):
            name = crs.coordinate_operation.method_name
        unit = (
            "°" if is_geographic(grid) else " " + crs.axis_info[0].unit_name.replace("metre", "m")
        )
        return f"{grid.height:,} × {grid.width:,} pixels of {abs(grid.affine.a):.4g}{unit}, {name}"

    def _check_disk(self, output: Folder) -> None:
        if not (path := output.path):
            return
        free = shutil.disk_usage(
            next(place for place in (path, *path.parents) if place.exists())
        ).free
        first = self.inputs.first
        share = (
            first.outline.geometry.area / (first.grid.height * first.grid.width)
            if first.outline
            else 1
        )
        needed = int(self.bytes_to_write * _COMPRESSED * min(share, 1))
        if needed > free and needed > free + sum(file.stat().st_size for file in path.rglob("*")):
            raise InputError(
                f"The job would write about {decimal(needed)} to {path}, where {decimal(free)} is "
                "free. Give a smaller aoi or time, a coarser resolution or another output; or, if "
                "the data compresses unusually well, set check_disk = false."
            )
