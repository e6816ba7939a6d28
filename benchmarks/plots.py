"""GWR against mgwr, kriging against PyKrige, and the time of a whole comparison.

`python -m benchmarks.plots bonanza` fits all of Bonanza Creek; `forests` runs the job on the
Bartlett and Moscow Mountain plots; `recovery` scores the models on simulated coefficients.
"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import vegcube as vc
from benchmarks.timing import best_time, compare
from tests.models.spatial.simulated import varying
from vegcube.models import DNN, GWDNN, GWR, OLS, Kriging
from vegcube.pipelines.plots.demo import write_demo

FORESTS = Path(__file__).parents[2] / "shared/data/forest_plots"
SEASONS = [f"{season}_02_TC{band}" for season in ("SPR", "SUM", "FALL") for band in (1, 2, 3)]
LIDAR = [name + figure for name in ("INT", "HT", "CC") for figure in ("MEAN", "STD", "MIN", "MAX")]
SURVEYS = {
    "Bartlett": {
        "files": str(FORESTS / "BEF.dat.tab.gz"),
        "x": "XUTM",
        "y": "YUTM",
        "target": "ALLBIO02_KGH",
        "units": "kg/ha",
        "predictors": ["ELEV", "SLOPE", *SEASONS],
    },
    "Moscow Mountain": {
        "files": str(FORESTS / "moscow_mt_st_joe.csv"),
        "crs": "EPSG:26911",
        "target": "Total_BA",
        "units": "m²/ha",
        "predictors": ["ELEVMEAN", "SLPMEAN", *(f"B{k}MEAN" for k in range(1, 10)), *LIDAR],
        "angles": ["ASPMEAN"],
    },
}


def gwr():
    from mgwr.gwr import GWR as Peer
    from mgwr.sel_bw import Sel_BW

    X, y, points, _ = varying(5000, 5)
    data = points, y[:, None], X.to_numpy()

    def peer(jobs):
        bandwidth = Sel_BW(*data, n_jobs=jobs).search()
        fit = Peer(*data, bandwidth, n_jobs=jobs).fit()
        return bandwidth, fit.aicc, fit.params

    def check(ours, theirs):
        bandwidth, aicc, coefficients = theirs
        assert ours.aicc_ <= aicc + 1e-6
        same = GWR(bandwidth=bandwidth).fit(X, y, points)
        np.testing.assert_allclose(same.coef_, coefficients[:, 1:], atol=1e-8)

    GWR().fit(X[:100], y[:100], points[:100])
    for jobs in sorted({1, os.cpu_count()}):
        name = f"GWR search and fit, 5,000 × 5; mgwr with n_jobs={jobs}"
        compare(name, lambda: GWR().fit(X, y, points), lambda jobs=jobs: peer(jobs), check, 30, 1)


def kriging():
    from pykrige import OrdinaryKriging

    _, y, points, _ = varying(130)
    places = np.indices((1000, 1000)).reshape(2, -1).T * 10.0 + (500_000, 5_000_000)
    model = Kriging("spherical", 4, 3000, 1)

    def peer(backend, count=None):
        fit = OrdinaryKriging(*points.T, y, "spherical", [5.0, 3000.0, 1.0])
        # In pieces it is faster than with one matrix for all pixels.
        pieces = np.array_split(places[:count], len(places[:count]) // 5000)
        return np.hstack([fit.execute("points", *piece.T, backend=backend) for piece in pieces])

    def ours(**options):
        return model.fit(None, y, points).predict(None, places, **options)

    def check_both(found, theirs):
        np.testing.assert_allclose([found[0], found[1] ** 2], theirs, atol=1e-8)

    best = min(("vectorized", "C"), key=lambda one: best_time(lambda: peer(one, 20_000), 2)[0])
    name = f"Kriging 130 plots onto 10⁶ pixels; PyKrige {best}"
    compare(
        name,
        ours,
        lambda: peer(best),
        lambda found, theirs: np.testing.assert_allclose(found, theirs[0], atol=1e-8),
        10,
        2,
    )
    compare(
        "  with variances", lambda: ours(return_std=True), lambda: peer(best), check_both, 10, 2
    )


def comparison():
    with tempfile.TemporaryDirectory() as folder:
        (recipe := Path(folder) / "demo.toml").write_text(
            write_demo(Path(folder)).replace('output = "."', 'output = "out"'), "utf-8"
        )
        timings = vc.run(recipe).record["timings"]
    print(
        f"The comparison of 12 models on 130 plots takes {timings['fit']:.0f} s (target 180), "
        f"and the whole job {timings['total']:.0f} s"
    )


def bonanza():
    table = vc.read_table(FORESTS / "bcef.csv.gz")
    start = time.perf_counter()
    model = GWR().fit(table[["PTC"]], table.FCH, 1000 * table[["x", "y"]])
    print(
        f"Bonanza Creek, {len(table):,} points: {time.perf_counter() - start:.0f} s, peak "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB; "
        f"{model.bandwidth_} neighbours, {model.singular_.sum():,} places with a constant predictor"
    )


def forests():
    for name, plots in SURVEYS.items():
        with tempfile.TemporaryDirectory() as folder:
            output = vc.run({"job": "plots", "output": folder, "plots": plots})
            print(name, *output.record["findings"], sep="\n")
            print(pd.read_csv(f"{folder}/tables/comparison.csv").round(2).to_string(index=False))


def recovery():
    rows = []
    for seed in range(100, 105):
        (X, y, points, slopes), new = varying(130, seed=seed), varying(1000, seed=seed + 100)
        for model in OLS(), DNN(), GWR(), GWDNN():
            r2 = model.fit(X, y, points).score(new[0], new[1], coords=new[2])
            error = np.sqrt(np.mean((getattr(model, "coef_", np.nan) - slopes) ** 2))
            rows.append({"model": type(model).__name__, "r2": r2, "coefficient_rmse": error})
    print(pd.DataFrame(rows).groupby("model", sort=False).mean().round(2))


def main():
    parts = {part.__name__: part for part in (gwr, kriging, comparison, bonanza, forests, recovery)}
    for name in sys.argv[1:] or ["gwr", "kriging", "comparison"]:
        parts[name]()


if __name__ == "__main__":
    main()
