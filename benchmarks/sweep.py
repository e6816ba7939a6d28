"""Time every public function on simulated inputs of many shapes, on one thread.

`python -m benchmarks.sweep [NAME ...]` prints nanoseconds of processor time per value, and peak
memory over the input's size. It then names each answer that a layout, a chunking or a type
changes, and each cost that outgrows its input. Peers run as installed; xarray is at its best with
flox, numbagg and bottleneck.
"""

import functools
import sys
import time
import tracemalloc
import warnings

import dask
import numpy as np
import pandas as pd
import xarray as xr

import vegcube as vc
from benchmarks.sweep_calls import CALLS, ESTIMATORS
from tests.models.spatial.simulated import varying
from vegcube.cube.grid import coordinates, make_grid

DATES, SIDE = 230, 96
FILL = -3000
SHAPES = {
    "base": {},
    "10× t": {},
    "10× xy": {},
    "10 t": {"dates": 10, "shape": (5 * SIDE, 5 * SIDE)},
    "10k t": {"dates": 10_000, "shape": (16, 16)},
    "0% gap": {"gaps": 0},
    "90%": {"gaps": 0.9},
    "ties": {"step": 2000},
    "thin": {"shape": (SIDE * SIDE // 2, 2)},
    "1 px": {"shape": (1, 1)},
}
LAYOUTS = {  # Of the base case, whose answer they must give.
    "t last": lambda cube: cube.transpose(..., "time").pipe(lambda t: t.copy(data=t.data.copy())),
    "f64": lambda cube: cube.astype(float),
    "i16": lambda cube: cube.fillna(FILL).astype(np.int16).assign_attrs(nodata=FILL),
    "dask": lambda cube: cube.chunk(time=32, y=SIDE // 2),
    "1 t/ch": lambda cube: cube.chunk(time=1),
}
MOST_GROWTH = 2  # Of the time or memory for each value, when the input grows tenfold.


@functools.cache
def simulate(dates=DATES, shape=(SIDE, SIDE), gaps=0.2, step=1):
    """NDVI × 10,000 in whole numbers, which every type holds: a seasonal cycle with noise."""
    random = np.random.default_rng(0)
    calendar = vc.Period("16-day" if dates < 5000 else "day")
    time = calendar.between(pd.Timestamp("1921"), pd.Timestamp("2025"))[:dates]
    season = 4000 + 2000 * np.sin(time.dayofyear.to_numpy(np.float32) / 58)
    values = season[:, None, None] + 2000 * random.random((dates, *shape), np.float32)
    values = values // step * step
    values[random.random(values.shape, np.float32) < gaps] = np.nan
    grid = make_grid(shape, (250, 0, 500_000, 0, -250, 5_000_000), "EPSG:32633")
    return xr.DataArray(values, {"time": time, **coordinates(grid)}, ("time", "y", "x"), "ndvi")


def input_of(case, base):
    dates, (rows, columns) = base.get("dates", DATES), base.get("shape", (SIDE, SIDE))
    larger = {"10× t": {"dates": 10 * dates}, "10× xy": {"shape": (rows, 10 * columns)}}
    cube = simulate(**base | larger.get(case, SHAPES.get(case, {})))
    return LAYOUTS[case](cube) if case in LAYOUTS else cube


def seconds(work, least=1, enough=0.1):
    """The least processor time of up to five runs, and the result."""
    runs = []
    while len(runs) < least or (sum(runs) < enough and len(runs) < 5):
        result = None  # Its memory serves again; fresh pages would cost more than the work.
        start = time.process_time()
        result = work()
        result = result.compute() if dask.is_dask_collection(result) else result
        runs.append(time.process_time() - start)
    return min(runs), result


def measure(call, cube):
    """Nanoseconds per value, peak memory over the size as float32, and the result."""
    data, *others = call.prepare(cube)
    size = sum(part.size for part in data.values()) if isinstance(data, xr.Dataset) else data.size
    work = functools.partial(call.run, data, *others)
    tracemalloc.start()
    try:
        seconds(work, enough=0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    taken, result = seconds(work)
    return taken / size * 1e9, peak / size / 4, result


def is_same(result, expected):
    try:
        if isinstance(expected, pd.DataFrame):
            pd.testing.assert_frame_equal(result, expected, rtol=1e-5)
        elif expected is not None:
            xr.testing.assert_allclose(result, expected, 1e-5, 1e-5, check_dim_order=False)
    except AssertionError:
        return False
    return True


def sweep(name):
    """Print a function's two rows, and give its faults."""
    call, figures, faults, expected = CALLS[name], {}, [], None
    for case in [*SHAPES, *LAYOUTS]:
        cube = input_of(case, call.base)
        try:
            if case == "base":
                seconds(functools.partial(call.run, *call.prepare(cube)), enough=0)  # Compiles.
            *figures[case], result = measure(call, cube)
        except vc.InputError:  # Too few dates for it.
            if case == "base":
                raise
            figures[case] = np.nan, np.nan
            continue
        if case == "base":
            expected = result
        elif case in LAYOUTS and not is_same(result, expected):
            faults.append(f"{name}: ANOTHER ANSWER with {case}")
    ratio = ""
    if call.peer:
        inputs = call.prepare(input_of("10× xy", call.base))
        ours = seconds(lambda: call.run(*inputs), 3)[0]
        ratio = f"{min(peer_seconds(call.peer, inputs)) / ours:7.1f}"
    for row, title in enumerate([name, "  memory"]):
        cells = (f"{pair[row]:7.{1 if pair[row] < 100 else 0}f}" for pair in figures.values())
        print(
            f"{title:<20}{''.join(cells).replace('nan', '  ·')}{'' if row else ratio}", flush=True
        )
    return faults + [
        f"{name}: {what} per value grows {more / less:.1f}-fold with {case}"
        for case in ("10× t", "10× xy")
        for what, less, more in zip(("time", "memory"), figures["base"], figures[case], strict=True)
        if more > MOST_GROWTH * less
    ]


def peer_seconds(peer, inputs):
    for helped in True, False:
        with xr.set_options(use_flox=helped, use_numbagg=helped, use_bottleneck=helped):
            yield seconds(lambda: peer(*inputs), 2)[0]


def estimator(name):
    """Print the seconds to fit 100 and 1,000 rows, and the microseconds per row to predict."""
    cells = []
    for rows in 30, 100, 1000:  # The first only compiles.
        (X, y, points, _), (new, _, places, _) = varying(rows), varying(20 * rows, seed=1)
        model = getattr(vc.models, name)()
        here, there = ({"coords": at} if ESTIMATORS[name] else {} for at in (points, places))
        cells.append(seconds(functools.partial(model.fit, X, y, **here))[0])
        cells.append(seconds(functools.partial(model.predict, new, **there))[0] / len(new) * 1e6)
    print(f"{name:<20}" + "".join(f"{cell:12.3f}" for cell in cells[2:]), flush=True)


def main():
    names = sys.argv[1:] or [*CALLS, *ESTIMATORS]
    if unknown := set(names) - {*CALLS, *ESTIMATORS}:
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from {', '.join([*CALLS, *ESTIMATORS])}.")
    warnings.simplefilter("ignore")
    with dask.config.set(scheduler="synchronous"):
        print(f"{'ns per value':<20}" + "".join(f"{t:>7}" for t in [*SHAPES, *LAYOUTS, "× peer"]))
        faults = [fault for name in names if name in CALLS for fault in sweep(name)]
        if chosen := [name for name in names if name in ESTIMATORS]:
            titles = "fit 100, s", "predict, µs", "fit 1000, s", "predict, µs"
            print(" " * 20 + "".join(f"{title:>12}" for title in titles))
        for name in chosen:
            estimator(name)
    print(*faults or ["No answer changes, and no cost outgrows its input."], sep="\n")


if __name__ == "__main__":
    main()
