"""The simulate job's maps, tables and report."""

import xarray as xr

from vegcube.cube.bias import common_years
from vegcube.cube.condition import STRESSED_BELOW
from vegcube.cube.dates import Span
from vegcube.cube.errors import InputError
from vegcube.pipelines.report.maps import Mapper
from vegcube.pipelines.report.page import Report, Section
from vegcube.pipelines.sharing import publish_model
from vegcube.pipelines.simulate import figures, findings, tables
from vegcube.pipelines.simulate.study import Study
from vegcube.pipelines.stages import RESULT, Run


def publish(run: Run, study: Study, totals: xr.Dataset) -> Report:
    """Write the model, tables and maps, and put the report together."""
    model, scores = study.model, tables.score_table(totals)
    assert model
    if scores.empty:
        raise InputError(
            f"No pixel has both NDVI and weather in the held-out years, {study.testing}; "
            "end the source's time earlier."
        )
    publish_model(run, model)
    run.notes += model.notes_
    series, effects = tables.series_table(totals), tables.sensitivity_table(totals)
    written = {"scores": scores, "series": series, "sensitivity": effects}
    for name, table in (written | {"training": model.history_}).items():
        run.table(name, table)
    layers = run.drafts[RESULT].template
    maps = run.maps(xr.Dataset.copy, [name for name, data in layers.items() if data.ndim == 2])
    mapper = Mapper(maps.unseen.notnull())
    summary = {
        name: findings.median(maps[name])
        for name in map(str, maps)
        if name.endswith(("r2", "rmse"))
    }
    paired = findings.years(Span(study.training.first, study.testing.last))
    trends = {"": "Observed NDVI", "simulated_": "Simulated NDVI"}
    if "whole_slope" in maps:
        time = layers.indexes["time"]
        trends["whole_"] = f"Simulated NDVI of {findings.years(Span(time[0], time[-1]))}"
    sections = [
        Section(
            f"Skill on the held-out years, {findings.years(study.testing)}",
            "Most of any R² is the seasonal cycle, which the day-of-year mean gives too. "
            "The last column is the share of that mean's squared error that the model removes. "
            "The table pools all pixels, so differences between places raise both R²; the maps "
            "score each pixel by itself.",
            [figures.skill_maps(mapper, maps), figures.errors_by_month(scores)],
            findings.skill_in_words(scores),
        ),
        Section(
            "Observed and simulated",
            f"Means over each class, and the share of the area with a VCI under {STRESSED_BELOW}. "
            "Each VCI is scaled by its own series' extremes. Only the shaded years are a test.",
            [
                figures.class_series(series, study.testing),
                figures.stress_series(series, study.testing),
            ],
        ),
        Section(
            "Sensitivity to each variable",
            "How far NDVI in the held-out years moves when one variable takes its values of the "
            "year before. Variables that move together share their effect; day length has none.",
            [figures.sensitivity_bars(effects)],
        ),
        Section(
            f"Trends, {paired}",
            "Sen's slope and its test. A trend that is observed but not simulated has another "
            "cause than the weather, or one that the model has not learnt.",
            figures.trends(mapper, maps, trends),
        ),
        Section(
            "What the model saw",
            "No unseen pixel helped to train a network. A day is beyond training if any variable, "
            "or its mean over the last month or year, is outside the range that the model knows.",
            [figures.coverage_maps(mapper, maps)],
        ),
    ]
    sentences = [
        *findings.on_skill(summary, maps),
        findings.on_sensitivity(effects),
        findings.on_trends(maps, paired),
    ]
    method = findings.method(study, model)
    if "scenario_series" in totals:
        section, finding, method["Scenario"] = _scenario(run, study, totals, mapper, maps)
        sections.insert(2, section)
        sentences.append(finding)
        summary |= {
            name: findings.median(maps[name]) for name in ("scenario_change", "scenario_stress")
        }
    title = run.recipe.title or "NDVI from weather"
    return Report(title, findings.headline(summary, study), sentences, sections, method, summary)


def _scenario(
    run: Run, study: Study, totals: xr.Dataset, mapper: Mapper, maps: xr.Dataset
) -> tuple[Section, str, str]:
    """Its section, its finding and its method."""
    past, future = (tables.yearly_table(totals[name]) for name in ("series", "scenario_series"))
    run.table("scenario", future)
    cube, dates = run.inputs.template, totals.indexes["scenario_time"]
    days, real = (part(cube).indexes["time"] for part in (study.scenario, study.weather))
    simulated = totals.scenario_series.sel(total="area").sum("class").values > 0
    if (last := dates[study.horizon(dates, real) & simulated]).empty:
        raise InputError(
            "The scenario has no weather here in its last years; check its area and time."
        )
    horizon = findings.years(Span(last[0], last[-1]))
    method = "Taken as given, with any bias that it has"
    if study.adjust:
        years = common_years(days, real)
        method = f"Quantile delta mapping by month onto the weather of {years[0]} to {years[-1]}"
    section = Section(
        f"Scenario, {horizon}",
        "Today's vegetation under the scenario's weather, with no CO₂ effect, adaptation or change "
        "of land use. Change and VCI are measured against the simulation of the reference years. "
        "The last maps give the trend over all the scenario's dates.",
        [
            figures.scenario_series(past, future),
            figures.scenario_maps(mapper, maps),
            *figures.trends(mapper, maps, {"scenario_": "Scenario NDVI"}),
        ],
    )
    return section, findings.on_scenario(study, totals, maps, horizon), method
