"""The forecast's maps, tables and report."""

import pandas as pd
import xarray as xr

from vegcube.cube.condition import STRESSED_BELOW
from vegcube.cube.errors import InputError
from vegcube.models.forecast.baselines import BASELINES
from vegcube.pipelines.forecast import figures, findings, tables
from vegcube.pipelines.forecast.districts import zone_section
from vegcube.pipelines.forecast.study import Study
from vegcube.pipelines.report import words
from vegcube.pipelines.report.maps import Mapper, typical_place
from vegcube.pipelines.report.page import Report, Section
from vegcube.pipelines.sharing import publish_model
from vegcube.pipelines.stages import CUBE, RESULT, Run


def publish(run: Run, study: Study, totals: xr.Dataset) -> Report:
    """Write the models, tables and maps, and put the report together."""
    model, design = study.nearest, study.main.design_
    index = words.index(design.target)
    outlook, skill = tables.outlook_table(totals, design.period), tables.skill_table(totals)
    missing, coming = tables.missing_table(totals), outlook.iloc[0]
    if not coming.area_km2:
        raise InputError(
            f"No pixel has a value of {index} to forecast from; check the aoi and the quality."
        )
    published = {
        "outlook": outlook,
        "skill": skill,
        "missing": missing,
        "importance": model.importance_,
        "trials": model.trials_,
    }
    for name, table in published.items():
        run.table(name, table)
    # The longest horizon comes first, as the others lie in its folder.
    for horizon, own in reversed(study.by_horizon.items()):
        publish_model(run, own, "" if own is study.main else f"horizon-{horizon}")

    maps = run.maps(_maps, dates=slice(len(study.holdout), None))
    mapper = Mapper(maps.forecast.notnull())
    place = typical_place(maps.forecast)
    pixel = xr.Dataset(
        {name: run.pixel(RESULT, name, *place) for name in ("forecast", "lower", "upper")}
    )
    sections = [
        Section(
            f"Forecast, {words.days(coming.time, coming.last_day)}",
            f"The observed {index} should fall between the two ends {model.level:.0%} of the time.",
            [figures.forecast_maps(mapper, maps, index, model.level)],
        ),
        Section(
            "Stress",
            f"The Vegetation Condition Index (VCI) places the forecast between the lowest (0) and "
            f"the highest (100) {index} of earlier years at this time of year. Stress is a VCI "
            f"under {STRESSED_BELOW}. Grey pixels have too few years, or vary too little.",
            [figures.stress_maps(mapper, maps)],
            findings.outlook_in_words(outlook, index),
        ),
        Section(
            "A typical pixel",
            "Each date is forecast from what was known "
            f"{words.count(study.main.horizon, 'period')} "
            "before it, and the dates ahead from all that is known.",
            [figures.series(run.pixel(CUBE, design.target, *place), pixel, index)],
        ),
        *(_skill_sections(study, skill, totals, index) if len(skill) else ()),
        Section(
            "What the forecast rests on",
            "How much worse the forecast of the validation years gets when one feature is "
            "shuffled. Features that repeat each other share the credit.",
            [figures.importance(model.importance_)],
        ),
        Section(
            "Missing data",
            "The share of values that were cloudy, flagged or absent, in each period of the year. "
            "Pixels that were never seen, such as water, are not counted.",
            [figures.missing(missing, design.period)],
        ),
    ]
    if run.recipe.zones:
        sections.insert(2, zone_section(run, slice(len(study.holdout), None), index))
    overall = skill.query("by == 'all' and horizon == @model.horizon and method == @model.features")
    summary = {
        "forecast_date": f"{coming.time:%Y-%m-%d}",
        **{
            key: float(coming[key])
            for key in ("mean_forecast", "expected_stressed_km2", "expected_stressed_share")
        },
        **overall.filter(regex="^(rmse|coverage|skill_.*)$").mean().to_dict(),
        "training": model.training_,
    }
    run.notes += findings.cautions(study, overall)
    return Report(
        run.recipe.title or "Vegetation forecast",
        findings.headline(coming, index),
        findings.on_skill(study, overall, index),
        sections,
        findings.method(study),
        summary,
    )


def _skill_sections(
    study: Study, skill: pd.DataFrame, totals: xr.Dataset, index: str
) -> list[Section]:
    model = study.nearest
    own, whole = skill[skill.method == model.features], skill[skill.by == "all"]
    nearest = own[own.horizon == model.horizon]
    baselines = "; ".join(f"{name} is {meaning}" for name, meaning in BASELINES.items())
    places = nearest[nearest.by.isin(["land use", "place"])]
    return [
        Section(
            "Skill by horizon",
            f"Scores are from {findings.scored_span(study)}, which the model never saw. Skill is "
            f"the share of a baseline's squared error that the forecast avoids: {baselines}.",
            [figures.error_by_horizon(whole, model.features)] if len(study.by_horizon) > 1 else [],
            findings.skill_in_words(own[own.by == "all"], "horizon", "Periods ahead"),
        ),
        Section(
            "Skill through the year" + " and by place" * bool(len(places)),
            f"For {words.count(model.horizon, 'period')} ahead, as is all that follows. "
            "Below zero, the baseline was better.",
            [figures.skill_by_period(nearest[nearest.by == "period"], model.design_.period)],
            findings.skill_in_words(places, "group", "Land") if len(places) else None,
        ),
        Section(
            "Forecast against observed, and the feature sets",
            "Every method is scored on the same values. Each feature set has a model of its own.",
            [
                figures.agreement(
                    totals.pairs, model.usual_range_, whole[whole.horizon == model.horizon], index
                )
            ],
        ),
    ]


def _maps(ahead: xr.Dataset) -> xr.Dataset:
    """The next period's maps by their names, and later ones as `forecast_2` and so on."""
    return xr.Dataset(
        {
            f"{name}_{step + 1}" if step else name: data.isel(time=step, drop=True).assign_attrs(
                date=f"{date:%Y-%m-%d}"
            )
            for step, date in enumerate(ahead.indexes["time"])
            for name, data in ahead.items()
        }
    )
