"""Each job's simulated demo from Python, the command line and two workers; and ten times its input.

Every run starts a new interpreter and a new output. Kernels must be in numba's cache already.
"""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.isolation import isolate
from benchmarks.landscapes import measure, write_record
from vegcube.pipelines.forecast.demo import write_demo as forecast
from vegcube.pipelines.monitor.demo import write_demo as monitor
from vegcube.pipelines.plots.demo import write_demo as plots
from vegcube.pipelines.simulate.demo import write_demo as simulate
from vegcube.pipelines.understory.demo import write_demo as understory

WAYS = {
    "vc.run": ["-c", "import sys, vegcube as vc; vc.run(sys.argv[1])"],
    "command line": ["-m", "vegcube", "run"],
    "two workers": ["-m", "vegcube", "run", "--workers", "2"],
}


def larger_monitor(folder):
    recipe = monitor(folder)
    write_record(folder / "simulated", 512, patch=64)
    return recipe


def finer_plots(folder):
    """The same forest and plots, in ten times the pixels and the cells."""
    return "resolution = 7.7\n" + plots(folder, pixel=1.6)


# The demo, the larger one, and tables that keep the training of both short.
JOBS = {
    "monitor": (monitor, larger_monitor, ""),
    "forecast": (forecast, partial(forecast, shape=(202, 278)), ""),
    "simulate": (
        partial(simulate, last=2028),
        partial(simulate, shape=(63, 89), last=2028),
        "[model]\nepochs = 5",
    ),
    "understory": (
        understory,
        partial(understory, shape=(822, 1076)),
        "[sample]\nwindows = [3]\n[model]\nfolds = 3",
    ),
    "plots": (plots, finer_plots, "[model]\nrepeats = 2\n[dnn]\nepochs = 20\n[gwdnn]\nepochs = 20"),
}


def time_demo(title, write_demo, tables, ways):
    with tempfile.TemporaryDirectory() as folder:
        recipe = Path(folder, "demo.toml")
        recipe.write_text(
            write_demo(Path(folder)).replace('output = "."', 'output = "out"') + tables
        )
        for way in ways:
            seconds, peak = measure(*WAYS[way], recipe)
            print(f"{title:<20} {way:<13} {seconds:6.1f} s {peak:5.2f} GB", flush=True)
            shutil.rmtree(Path(folder, "out"))


def main():
    isolate()  # XGBoost's workers listen on every interface.
    for job in sys.argv[1:] or JOBS:
        demo, larger, tables = JOBS[job]
        time_demo(job, demo, tables, WAYS)
        time_demo(f"{job} × 10", larger, tables, ["command line"])


if __name__ == "__main__":
    main()
