"""How old a job's newest data is."""

from typing import Any

import pandas as pd


def freshness(last_day: pd.Timestamp | None, max_age: pd.Timedelta | None) -> dict[str, Any]:
    """The last day that an input covers, its age, and whether that is past `max_age`."""
    if last_day is None:
        return {"latest": None, "age_days": None, "stale": False}
    age = max(pd.Timestamp.now("UTC").tz_localize(None).normalize() - last_day, pd.Timedelta(0))
    return {
        "latest": f"{last_day:%Y-%m-%d}",
        "age_days": age.days,
        "stale": max_age is not None and age > max_age,
    }
