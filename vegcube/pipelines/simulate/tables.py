"""The simulate job's totals as tables."""

import numpy as np
import pandas as pd
import xarray as xr

from vegcube.models.simulator.skill import skill_from_sums

ALL = "all"


def score_table(totals: xr.Dataset) -> pd.DataFrame:
    """Scores on the held-out years, pooled over all values and by class, year and month."""
    sums = totals.sums.to_dataset("term")
    by_date = sums.sum("class")
    groupings = {
        ALL: by_date.sum("test_time").expand_dims(group=[ALL]),
        "class": sums.sum("test_time").rename({"class": "group"}),
        **{
            field: by_date.groupby(f"test_time.{field}").sum().rename({field: "group"})
            for field in ("year", "month")
        },
    }
    order = ["target", "pixels", "group"]
    tables = {
        name: skill_from_sums(grouped).reset_coords(drop=True).to_dataframe(order)
        for name, grouped in groupings.items()
    }
    table = pd.concat(tables, names=["by"]).reset_index()
    return table[table.n > 0].astype({"n": int})


def series_table(totals: xr.Dataset) -> pd.DataFrame:
    """For each class and date: mean NDVI, and the share of the area under stress.

    `observed` and `simulated_where_observed` are means over the same pixels.
    """
    own, seen = _by_class(totals.series), _by_class(totals.observed_stress)
    columns = {
        "observed": own.paired_observed / own.paired,
        "simulated_where_observed": own.paired_simulated / own.paired,
        "simulated": own["sum"] / own.area,
        "observed_stressed_share": seen.stressed / seen.assessed,
        "simulated_stressed_share": own.stressed / own.assessed,
    }
    return pd.DataFrame(columns).reset_index()


def yearly_table(series: xr.DataArray) -> pd.DataFrame:
    """For each class and nearly whole year: mean simulated NDVI and the share under stress."""
    (time,) = (str(dim) for dim in series.dims if str(dim).endswith("time"))
    dates = (series.sel(total="area").sum("class") > 0).groupby(f"{time}.year").sum()
    whole = dates.year[dates >= 0.95 * dates.max()].values
    own = _by_class(series.groupby(f"{time}.year").sum().sel(year=whole))
    columns = {"simulated": own["sum"] / own.area, "stressed_share": own.stressed / own.assessed}
    return pd.DataFrame(columns).reset_index()


def sensitivity_table(totals: xr.Dataset) -> pd.DataFrame:
    """For each class and variable: what another year's values do to NDVI and to its error."""
    sums = _by_class(totals.effects, "effect")
    columns = {
        "change": np.sqrt(sums.squared_change / sums["count"]),
        "added_error": sums.added_error / sums["count"],
    }
    return pd.DataFrame(columns).dropna().reset_index()


def _by_class(totals: xr.DataArray, columns: str = "total") -> pd.DataFrame:
    whole = totals.sum("class").expand_dims({"class": [ALL]})
    both = xr.concat([whole, totals], "class").reset_coords(drop=True)
    return both.transpose("class", ...).to_dataset(columns).to_dataframe()
