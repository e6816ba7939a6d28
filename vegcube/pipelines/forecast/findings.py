"""The forecast's results in words."""

from typing import Any

import pandas as pd

from vegcube.models.forecast.baselines import BASELINES
from vegcube.pipelines.forecast.study import Study
from vegcube.pipelines.report import words

_COVERAGE_MARGIN = 0.06


def headline(coming: Any, index: str) -> str:
    when = words.days(coming.time, coming.last_day)
    if pd.isna(coming.expected_stressed_share):
        return f"Mean {index} is forecast at {coming.mean_forecast:.2f} for {when}."
    return (
        f"For {when}, expect stress on {words.percent(coming.expected_stressed_share)} of the land "
        f"({words.area(coming.expected_stressed_km2)}), "
        f"and a mean {index} of {coming.mean_forecast:.2f}."
    )


def scored_span(study: Study) -> str:
    return f"{study.scored[0]:%B %Y} to {study.scored[-1]:%B %Y}"


def on_skill(study: Study, overall: pd.DataFrame, index: str) -> list[str]:
    """How the nearest forecast did on the hold-out."""
    if overall.empty:
        return ["The skill here is unknown: no date can be scored that the model has not seen."]
    model, scores = study.nearest, overall.iloc[0]
    gains = [
        f"{words.percent(abs(skill))} {'below' if skill >= 0 else 'above'} that of {name}"
        for name in BASELINES
        if abs(skill := scores[f"skill_{name}"]) < float("inf")
    ]
    return [
        f"From {scored_span(study)}, which the model never saw, "
        f"forecasts {words.count(model.horizon, 'period')} ahead "
        f"missed {index} by {scores.rmse:.3f} (RMSE).",
        *([f"Their squared error was {', '.join(gains)}."] if gains else []),
        f"The {model.level:.0%} interval held {words.percent(scores.coverage)} of the values.",
    ]


def cautions(study: Study, overall: pd.DataFrame) -> list[str]:
    """Reasons to trust the forecast less than it looks."""
    model, notes = study.nearest, []
    if (trust := model.regression_.trust) < 1:
        notes.append(
            f"The model lost to climatology in validation, "
            f"so it has only {words.percent(trust)} of the say."
        )
    for scores in overall.itertuples():
        if better := [name for name in BASELINES if getattr(scores, f"skill_{name}") < 0]:
            notes.append(f"On the hold-out, the forecast was worse than {' and '.join(better)}.")
        if scores.coverage < model.level - _COVERAGE_MARGIN:
            notes.append("The interval was too narrow on the hold-out, and may be so now.")
    return notes


def outlook_in_words(outlook: pd.DataFrame, index: str) -> pd.DataFrame:
    return words.table(
        outlook.assign(days=list(map(words.days, outlook.time, outlook.last_day))),
        days=("Period", str),
        mean_forecast=(f"Mean {index}", "{:.3f}"),
        expected_stressed_km2=("Expected under stress", words.area),
        likely_stressed_km2=("More likely stressed than not", words.area),
    )


def skill_in_words(skill: pd.DataFrame, key: str, title: str) -> pd.DataFrame:
    return words.table(
        skill,
        **{key: (title, words.capital)},
        n=("Values", "{:,}"),
        rmse=("RMSE", "{:.3f}"),
        r=("r", "{:.2f}"),
        **{f"skill_{name}": (f"Against {name}", "{:+.0%}") for name in BASELINES},
        coverage=("In the interval", "{:.0%}"),
    )


def method(study: Study) -> dict[str, str]:
    model = study.nearest
    training, blocks, boosting = model.training_, model.blocks_, model.boosting_
    tuning = f"best of {len(model.trials_)} trials" if len(model.trials_) > 1 else "not tuned"
    return {
        "Features": f"{model.features}: {'; '.join(model.feature_names_)}",
        "Model": f"{boosting.trees} boosted trees of depth {boosting.parameters['max_depth']}, "
        f"{tuning}{', loaded from a file' * study.is_loaded}",
        "Training": f"{training['rows']:,} rows up to {model.last_date_}, "
        f"an even {words.percent(training['share'])} of those available, "
        f"on {words.count(training['workers'], 'worker')}"
        + " in external memory"
        * training["external_memory"],
        "Blocks": f"{blocks.size} pixels wide, for an autocorrelation range of "
        f"{blocks.autocorrelation_range}; {words.percent(model.test_share)} kept out of training",
    }
