"""Simulation speed against plain Keras `predict` on the paper's windows.

With the argument `china`, it gives a year of 150,000 pixels instead; with `province`, a tenth.
All data is simulated.
"""

import resource
import sys
import time

import dask
import dask.array
import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import threadpool_limits

from benchmarks.timing import best_time, compare
from vegcube.models import NdviSimulator
from vegcube.pipelines.simulate.demo import Climate

AREAS = {"china": (375, 400), "province": (150, 100)}
WINDOW = 90


def inputs(shape):
    """Six variables, as in the paper, and NDVI."""
    climate = Climate((2020, 2024), shape)
    weather = climate.weather
    weather = weather.assign(
        pressure=95 - weather.tmin / 30, shortwave=8 * weather.tmax, day_length=weather.tmin / 2
    )
    return weather, climate.ndvi


def computed(lazy):
    """Dask's threads, one for each core, as on a cluster's workers."""
    with threadpool_limits(1):
        return lazy.compute()


def against_keras():
    weather, ndvi = inputs((32, 64))
    corner = {"y": slice(2), "x": slice(4)}
    paper = NdviSimulator("bilstm", epochs=1, samples=64).fit(weather[corner], ndvi[corner])
    some = weather[corner].isel(time=slice(WINDOW + 256))
    values = paper.range_.standardise(some.to_dataarray().transpose(..., "variable").values)
    windows = sliding_window_view(values[:-1], WINDOW, 0).swapaxes(-1, -2).reshape(-1, WINDOW, 6)
    network, seconds = paper.network(), {}
    for size in 32, 128, 512:
        network.predict(windows[:size], batch_size=size, verbose=0)
        seconds[size], _ = best_time(
            lambda size=size: network.predict(windows[:512], batch_size=size, verbose=0), 1
        )
        print(f"Keras, batches of {size}: {512 / seconds[size]:,.0f} pixel-days/s")
    size, timings = min(seconds, key=seconds.get), []

    def keras():
        elapsed, result = best_time(lambda: network.predict(windows, size, verbose=0), 1)
        timings.append(elapsed)
        return result

    compare(
        f"BiLSTM, {len(windows):,} pixel-days",
        lambda: paper.predict(some),
        keras,
        lambda ours, peer: np.testing.assert_allclose(
            ours[WINDOW:].values.ravel(), peer[:, 0], atol=1e-5
        ),
        target=2,
        repeats=2,
    )
    model, year = NdviSimulator().fit(weather, ndvi), weather.sel(time="2024").chunk(y=16)
    elapsed, result = best_time(lambda: computed(model.predict(year)), 3)
    assert result.notnull().all()
    ours, peer = result.size / elapsed, len(windows) / min(timings)
    print(
        f"Streaming: {ours:,.0f} pixel-days/s, Keras {peer:,.0f}: {ours / peer:,.0f}×, "
        f"target 300×{'' if ours >= 300 * peer else ', MISSED'}"
    )


def china(shape):
    weather, ndvi = inputs((75, 50))
    model = NdviSimulator().fit(weather, ndvi)

    def repeated(data):
        copies = [total // size for total, size in zip(shape, data.shape[1:], strict=True)]
        values = dask.array.tile(dask.array.from_array(data.values, -1), (1, *copies))
        return xr.DataArray(values, {"time": data.time.values}, data.dims)

    weather = xr.Dataset({name: repeated(data) for name, data in weather.items()})
    history, start = slice(None, "2023"), time.perf_counter()
    with threadpool_limits(1):
        model = model.adapt(weather.sel(time=history), repeated(ndvi).sel(time=history))
    print(
        f"Four years of history of {np.prod(shape):,} pixels: {time.perf_counter() - start:.0f} s"
    )
    lazy = model.predict(weather.sel(time="2024"))
    elapsed, count = best_time(lambda: computed(lazy.count()), 1)
    assert count == lazy.size
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"A year of days: {elapsed:.0f} s, {lazy.size / elapsed:,.0f} pixel-days/s, {peak:.1f} GB"
    )


def main():
    china(AREAS[sys.argv[1]]) if sys.argv[1:] else against_keras()


if __name__ == "__main__":
    main()
