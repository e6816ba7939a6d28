"""The whole monitor job from the command line, against the script that one would write instead."""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import xarray as xr

from benchmarks.landscapes import measure, write_recipe, write_record
from benchmarks.timing import best_time, compare
from benchmarks.trends import all_pairs_trend

NDVI, RELIABILITY = "250m_16_days_NDVI", "250m_16_days_pixel_reliability"
# The peer fills every gap, steadies nothing and knows only the textbook test.
LIKE_THE_PEER = '[smooth]\nmax_gap = 1000\nsteady = false\n[trend]\ntest = "original"'


def trends(block, time):
    years = np.asarray((time - time[0]) / np.timedelta64(1, "D") / 365.25)
    series = np.ascontiguousarray(block).reshape(len(block), -1)
    return np.reshape(all_pairs_trend(series, years), (4, *block.shape[1:]))


def peer(catalog, store):
    """odc-stac, xarray's interpolate_na, SciPy and plain numba, on Dask's threads."""
    import odc.stac
    import pystac
    import scipy.signal
    import zarr

    items = list(pystac.read_file(catalog).get_items())
    raw = odc.stac.load(items, bands=[NDVI, RELIABILITY], dtype="int16", chunks={"x": -1, "y": -1})
    usable = (raw[RELIABILITY] >= 0) & (raw[RELIABILITY] <= 1) & (raw[NDVI] >= -2000)
    ndvi = (raw[NDVI].astype("float32") * 1e-4).where(usable).chunk(time=-1, y=48)
    filled = ndvi.interpolate_na("time").astype("float32")

    def savgol(block):
        known = np.isfinite(block)
        return np.where(
            known, scipy.signal.savgol_filter(np.where(known, block, 0), 7, 2, axis=0), np.nan
        )

    smoothed = filled.copy(data=filled.data.map_blocks(savgol, dtype="float32")).persist()
    by_year = smoothed.data.reshape(-1, 23, *smoothed.shape[1:])
    low, high = np.nanmin(by_year, axis=0), np.nanmax(by_year, axis=0)
    vci = smoothed.copy(data=(100 * (by_year - low) / (high - low)).reshape(smoothed.shape))
    chunks = 4, *smoothed.chunks[1:]
    maps = smoothed.data.map_blocks(trends, time=ndvi.time.values, chunks=chunks, dtype=float)
    result = xr.Dataset(
        {"smoothed": smoothed, "vci": vci.chunk(smoothed.chunksizes)}
        | {name: (("y", "x"), maps[row]) for row, name in enumerate(["slope", "s", "z", "p"])}
    ).drop_attrs()
    codec = zarr.codecs.BloscCodec(cname="lz4", clevel=1, shuffle="shuffle")
    result.to_zarr(store, encoding={name: {"compressors": [codec]} for name in result})


def check(ours, theirs):
    """SciPy takes New Year's short step for a full one, so only dates away from it are equal."""
    ours, theirs = (xr.open_zarr(store).isel(y=slice(48)).compute() for store in (ours, theirs))
    even = (ours.time.dt.dayofyear > 48) & (ours.time.dt.dayofyear < 320)
    inner = even & (ours.time.dt.year > 2005) & (ours.time.dt.year < 2024)
    np.testing.assert_allclose(ours.smoothed[inner], theirs.smoothed[inner], atol=1e-5)
    assert np.nanmedian(np.abs(ours.vci[inner].values - theirs.vci[inner].values)) < 1e-3
    # Those dates move every slope a little, so the peer's kernel is given our smoothed values.
    slope, s, *_ = trends(ours.smoothed.values[:, :4], ours.time)
    np.testing.assert_allclose(ours.slope[:4], slope, atol=1e-9)
    np.testing.assert_array_equal(ours.s[:4], s)


def memory(folder):
    """The default job on an area, and on twelve times that area."""
    for side in 512, 1792:
        catalog = write_record(folder / f"source{side}", side)
        seconds, peak = measure(
            "-m", "vegcube", "run", write_recipe(catalog, folder / f"area{side}")
        )
        size = 460 * side**2 * 4e-9
        print(f"default monitor on {size:.2f} GB: {seconds:.1f} s, peak {peak:.2f} GB")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        catalog = write_record(folder / "source", 384, patch=384)
        measure("-m", "vegcube", "demo", "--output", folder / "demo")  # Compiles the kernels.

        def ours():
            measure("-m", "vegcube", "run", write_recipe(catalog, folder / "ours", LIKE_THE_PEER))
            return folder / "ours/result.zarr"

        def theirs():
            measure("-m", "benchmarks.monitor", catalog, folder / "peer.zarr")
            return folder / "peer.zarr"

        compare("monitor job, 460 dates of 384² (271 MB)", ours, theirs, check, 10, repeats=1)
        memory(folder)
    seconds, _ = best_time(lambda: measure("-m", "vegcube", "--help"), 5)
    print(f"vegcube --help: {seconds:.2f} s")


if __name__ == "__main__":
    if sys.argv[1:]:
        warnings.simplefilter("ignore")
        peer(*sys.argv[1:])
    else:
        main()
