"""SVR maps against scikit-learn; and by name, longer records: `tile`, `tuning` and `skill`."""

import resource
import sys
import tempfile
import time
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
import sklearn.svm
import xarray as xr
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import vegcube as vc
from benchmarks.timing import best_time, compare
from vegcube import models
from vegcube.cube.grid import coordinates, make_grid
from vegcube.models.structure.features import BANDS

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"
# All twelve bands, since the linear fit that the pipeline is compared with has them all.
KEYS = ("B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B11", "B12", "B01", "B09")
NAMES = dict(zip(KEYS, (*BANDS, "coastal", "nir09"), strict=True))


def real_footprints(folder=REAL_DATA):
    """The table of real footprints, and its features."""
    table = pd.read_csv(folder / "gedi" / "gedi_s2_footprints.csv")
    return table, models.spectral_features(
        table[list(KEYS)].rename(columns=NAMES).to_xarray()
    ).to_pandas()


def real_tiles(folder=REAL_DATA):
    """Reflectances of four of the footprints' tiles."""
    tiles = xr.load_dataset(folder / "gedi" / "gedi_s2_tiles.nc")[list(KEYS)]
    return (tiles.where(tiles > 0) / 10_000).astype("f4").rename(NAMES | {"row": "y", "col": "x"})


def simulated(count, features=12):
    """Correlated features, and a noisy variable that bends with them."""
    random = np.random.default_rng(0)
    hidden = random.normal(size=(count, 4))
    table = hidden @ random.normal(size=(4, features)) + random.normal(0, 0.3, (count, features))
    target = (
        np.tanh(hidden[:, 0]) + np.sin(hidden[:, 1]) * hidden[:, 2] + random.normal(0, 0.5, count)
    )
    return pd.DataFrame(table.astype("f4")).add_prefix("feature"), target


def main():
    """The paper's size of model: 881 footprints and 12 features."""
    table, target = simulated(881 + 512**2)
    training, target = table[:881].astype(float), target[:881]
    settings = {"C": 100, "gamma": 0.5, "epsilon": 0.1}
    ours = models.SVR(**settings).fit(training, target)
    peer = make_pipeline(StandardScaler(), sklearn.svm.SVR(**settings)).fit(training, target)
    layers = {name: (("y", "x"), table[name].values[881:].reshape(512, 512)) for name in table}
    cube = xr.Dataset(layers).chunk(256)
    for threads in 1, 2:
        with dask.config.set(num_workers=threads):
            compare(
                f"predict_map, {len(ours.dual_coef_)} support vectors, {threads} thread(s)",
                lambda: models.predict_map(ours, cube).values,
                lambda: models.predict_map(peer, cube).values,
                lambda one, other: np.testing.assert_allclose(one, other, rtol=0, atol=1e-4),
                target=15,
                repeats=3,
            )


def tile(side=10_980):
    """Bands to indices, window means, SVR, interval and applicability, from a store to a store."""
    table, features = real_footprints()
    rows = table.sample(400, random_state=0).index
    model = models.StructureModel().fit(
        {5: features.loc[rows]}, table.rh95_m[rows], table.tile[rows]
    )
    patch = real_tiles().isel(tile=0, drop=True)
    grid = make_grid((side, side), (10, 0, 600_000, 0, -10, 1_500_000), "EPSG:32647")
    blocks = -(-side // 512)
    layers = {
        name: (("y", "x"), dask.array.tile(np.tile(band, (4, 4)), (blocks, blocks))[:side, :side])
        for name, band in patch.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        vc.save(xr.Dataset(layers, coordinates(grid)), f"{folder}/cube.zarr")
        start = time.perf_counter()
        vc.save(model.map(vc.open_cube(f"{folder}/cube.zarr")), f"{folder}/maps.zarr")
        seconds = time.perf_counter() - start
        mapped = int(vc.open_cube(f"{folder}/maps.zarr").prediction.count())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{mapped:,} pixels of {side}², {len(model.regressor_.dual_coef_)} support vectors, "
        f"{len(model.features_)} features: {seconds:.0f} s, peak {peak:.2f} GB"
    )


def tuning(count=100_000):
    table, target = simulated(count + 20_000)
    seconds, model = best_time(lambda: models.SVR().fit(table[:count], target[:count]), 1)
    best = 1 - 0.25 / target.var()
    r2 = model.score(table[count:], target[count:])
    print(f"SVR on {count:,} rows: {seconds:.0f} s, R² {r2:.3f} of at most {best:.3f}")
    table, target = simulated(count, 31)
    samples = dict.fromkeys((2, 3, 5), table)
    fit = models.StructureModel().fit
    seconds, model = best_time(lambda: fit(samples, target, np.arange(count) % 50), 1)
    print(f"StructureModel, all seven fits: {seconds:.0f} s, R² {model.scores_.r2.iloc[0]:.3f}")


def skill(*variables):
    """R² on real footprints, leaving out each of the thirty tiles in turn."""
    table, features = real_footprints()
    bands, tiles = table.filter(regex="^B"), table.tile
    for variable in variables or ("rh95_m", "fhd", "cover"):
        target = table[variable]
        linear = cross_val_predict(
            LinearRegression(), bands, target, cv=models.block_folds(tiles, 30)
        )
        model = models.StructureModel(folds=30).fit(features, target, tiles)
        r2 = float(models.score(target, linear).r2)
        print(f"{variable}: linear R² {r2:.3f}; {len(model.features_)} features")
        print(model.scores_[["r2", "rmse", "relative_rmse", "coverage"]].round(3), flush=True)


if __name__ == "__main__":
    name, *options = sys.argv[1:] or ["main"]
    {"main": main, "tile": tile, "tuning": tuning, "skill": skill}[name](*options)
