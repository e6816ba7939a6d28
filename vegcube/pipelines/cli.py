"""The command line. Commands import what they need, so that `--help` answers at once."""

import gc
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import cyclopts

from vegcube import __version__
from vegcube.cube.errors import InputError
from vegcube.pipelines.collecting import uncollected
from vegcube.pipelines.logs import logger, start_logging

MISTAKE, PASSING_FAULT, STALE = 2, 3, 4  # Exit statuses.

app = cyclopts.App(
    name="vegcube",
    help="Vegetation condition and trends from satellite and weather archives.",
    version=__version__,
    help_format="plaintext",
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)


@app.command(sort_key=0)
def demo(job: str = "monitor", /, *, output: Path = Path("vegcube-demo")) -> None:
    """Run a job offline on a simulated landscape.

    Parameters
    ----------
    job
        The job to show.
    output
        A new or empty folder for the inputs, the recipe and the results.
    """
    from vegcube.cube.storage import Folder
    from vegcube.pipelines.jobs import job_named

    write_inputs, output = job_named(job).demo, output.expanduser()
    with Folder.at(output).claim("output"):
        recipe = output / "demo.toml"
        if (output / "run.json").exists() and not recipe.exists():
            raise InputError(
                f"{output} holds the results of a real job; give the demo another folder."
            )
        logger.info("Simulating a landscape in %s", output)
        recipe.write_text(write_inputs(output), "utf-8")
    run(recipe)


@app.command(sort_key=1)
def init(job: str, /) -> None:
    """Print a commented recipe to start from.

    Parameters
    ----------
    job
        The job that the recipe is for, such as monitor.
    """
    from vegcube.pipelines.jobs import example_recipe

    print(example_recipe(job), end="")


@app.command(sort_key=2)
def plan(recipe: Path, /) -> None:
    """Show a recipe's grid, dates, gaps and sizes, without reading pixels.

    Parameters
    ----------
    recipe
        A TOML file.
    """
    from vegcube.pipelines.planning import JobPlan
    from vegcube.pipelines.recipe import read_recipe

    planned = JobPlan.of(read_recipe(recipe))
    _show(planned.facts(), planned.inputs.notes())


@app.command(sort_key=3)
def run(
    recipe: Path,
    /,
    *,
    scheduler: str | None = None,
    workers: Annotated[
        int | None, cyclopts.Parameter(validator=cyclopts.validators.Number(gt=0))
    ] = None,
    retrain: Annotated[bool, cyclopts.Parameter(negative=())] = False,
    json_logs: Annotated[bool, cyclopts.Parameter(negative=())] = False,
) -> int:
    """Run a recipe, doing only what earlier runs have not done.

    Parameters
    ----------
    recipe
        A TOML file.
    scheduler
        The address of a Dask scheduler. By default, this machine's threads do the work.
    workers
        Start this many worker processes on this machine.
    retrain
        Fit the job's models again, although an earlier run has.
    json_logs
        Log one JSON object a line.
    """
    start_logging(as_json=json_logs)
    with uncollected():
        from vegcube.pipelines import runner
        from vegcube.pipelines.cluster import Cluster
        from vegcube.pipelines.recipe import read_recipe

        checked = read_recipe(recipe)
    if scheduler or workers:
        checked = checked.model_copy(
            update={"cluster": Cluster(scheduler=scheduler, workers=workers)}
        )
    output = runner.run(checked.model_copy(update={"retrain": retrain or checked.retrain}))
    findings, freshness = output.record["findings"], output.record["freshness"]
    if json_logs:
        fields = {"report": output.report, **output.record["summary"], **freshness}
        logger.info(findings[0], extra={"fields": fields})
    else:
        print(*findings, f"Report: {output.report}", sep="\n")
    if freshness["stale"]:
        logger.error(
            "The newest data is of %(latest)s, %(age_days)d days ago: past max_age.", freshness
        )
    return STALE if freshness["stale"] else 0


@app.command(sort_key=4)
def info(output: str, /) -> None:
    """Show what a job found, and what it was made from.

    Parameters
    ----------
    output
        A job's output folder, or a Zarr store.
    """
    from vegcube.cube.store import open_cube
    from vegcube.pipelines.runner import Output

    if output.rstrip("/").endswith(".zarr"):
        print(open_cube(output))
        return
    record = Output.at(output).record
    print(*record["findings"], "", sep="\n")
    facts = {key: text for key, text in record["plan"].items() if not key.startswith("To ")}
    facts["Finished"] = f"{record['finished']}, in {record['timings']['total']:.1f} s"
    facts["Files"] = ", ".join(record["files"])
    _show(facts, record["notes"] + record["skipped"])


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and give the exit status."""
    start_logging()
    before = signal.signal(signal.SIGTERM, _stop)
    try:
        return app(arguments, exit_on_error=False) or 0
    except cyclopts.CycloptsError:  # It has printed its own message.
        return MISTAKE
    except (InputError, OSError) as error:
        logger.error("%s", error)
        return MISTAKE if isinstance(error, InputError | PermissionError) else PASSING_FAULT
    except KeyboardInterrupt as stop:
        logger.warning("Stopped. The same command will go on from here.")
        return 128 + (stop.args or [signal.SIGINT])[0]
    except Exception:
        logger.exception("vegcube has failed:")
        return 1
    finally:
        signal.signal(signal.SIGTERM, before)


def script() -> int:
    """`main`, for a process that does nothing else."""
    status = main()
    gc.freeze()  # Python would otherwise search all its objects for garbage before it ends.
    return status


class _Stop(KeyboardInterrupt):
    """If a plain one passes through `exec`, as in an import, Python overrules our exit status."""


def _stop(number: int, frame: object) -> None:
    raise _Stop(number)


def _show(facts: Mapping[str, str], notes: Sequence[str]) -> None:
    width = max(map(len, facts))
    for key, text in [*facts.items(), *(("Note", note) for note in notes)]:
        print(f"{key:<{width}}  {text}")
