"""The forecast's totals as tables."""

import pandas as pd
import xarray as xr

from vegcube.cube.periods import Period
from vegcube.models.forecast.baselines import BASELINES
from vegcube.models.scores import scores_from_sums


def skill_table(totals: xr.Dataset) -> pd.DataFrame:
    """Scores on the hold-out for each horizon, method and group, and the gain on each baseline."""
    sums = totals.errors.to_dataset("term").rename(lead="horizon")
    scores = scores_from_sums(sums)[["n", "mse", "rmse", "mae", "bias", "r", "r2"]]
    scores["coverage"] = (sums.covered / sums.n).where(~sums.method.isin(list(BASELINES)))
    for name in BASELINES:
        scores[f"skill_{name}"] = 1 - scores.mse / scores.mse.sel({"method": name}, drop=True)
    table = scores.to_dataframe(["horizon", "method", "group"]).reset_index().query("n > 0")
    table.insert(2, "by", table.group.str.replace(":.*", "", regex=True))
    columns = [column for column in table if column != "spatial_ref"]
    return table.assign(
        group=table.group.str.replace("^.*?: ", "", regex=True), n=table.n.astype(int)
    )[columns]


def outlook_table(totals: xr.Dataset, period: Period) -> pd.DataFrame:
    """For each period ahead: means weighted by area, and the area under stress in km²."""
    sums = totals.outlook.transpose("ahead", "total").to_pandas()
    rated = sums.where(sums.rated_area > 0)  # Without a VCI, stress is unknown and not absent.
    columns = {
        "last_day": period.end(sums.index) - pd.Timedelta(days=1),
        **{f"mean_{name}": sums[name] / sums.area for name in ("forecast", "lower", "upper")},
        "mean_vci": rated.vci / rated.rated_area,
        "area_km2": sums.area,
        "expected_stressed_km2": rated.stress_chance,
        "expected_stressed_share": rated.stress_chance / rated.rated_area,
        "likely_stressed_km2": rated.likely_stressed_area,
    }
    return pd.DataFrame(columns).reset_index(names="time")


def missing_table(totals: xr.Dataset) -> pd.DataFrame:
    """For each period of the year, the share of each input that is missing on land."""
    seen, possible = totals.seen.transpose("count", "period", "input")
    missing = 1 - seen / possible.where(possible > 0)
    return missing.to_pandas().rename_axis(columns=None).reset_index()
