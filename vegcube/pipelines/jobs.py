"""The jobs that a recipe can name. Each is a package beside this file that defines `JOB`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module, resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vegcube.cube.errors import check_choice

if TYPE_CHECKING:
    import xarray as xr

    from vegcube.pipelines.recipe import Recipe
    from vegcube.pipelines.report.page import Report
    from vegcube.pipelines.stages import Run

JOB_NAMES = tuple(sorted(path.parent.name for path in Path(__file__).parent.glob("*/recipe.toml")))


@dataclass(frozen=True)
class Job:
    """What is particular to a job. The runner does the rest."""

    recipe: type["Recipe"]
    # Given the recipe and the planned cube, objects before any long work, and gives the result's
    # bytes for each pixel.
    check: Callable[[Any, "xr.Dataset"], int]
    # Runs the stages, leaves maps and tables, and gives the report.
    perform: Callable[["Run"], "Report"]

    def demo(self, folder: Path) -> str:
        """Write simulated inputs into a folder, and give the text of a recipe that reads them."""
        return import_module(".demo", self.perform.__module__).write_demo(folder)


def job_named(name: object) -> Job:
    check_choice("job", name, JOB_NAMES)
    return import_module(f"vegcube.pipelines.{name}").JOB


def example_recipe(name: str) -> str:
    """A commented recipe to start from."""
    check_choice("job", name, JOB_NAMES)
    return (resources.files("vegcube.pipelines") / name / "recipe.toml").read_text("utf-8")
