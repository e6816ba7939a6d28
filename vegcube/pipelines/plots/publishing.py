"""The maps, tables and report of the plots job."""

from typing import Any

import pandas as pd
import xarray as xr

from vegcube.models.spatial.choice import BestModel
from vegcube.models.spatial.comparison import SPATIAL
from vegcube.pipelines.plots import figures, findings, tables
from vegcube.pipelines.plots.analysis import Analysis
from vegcube.pipelines.plots.study import KRIGING, MAPPABLE, MEAN, Sample
from vegcube.pipelines.plots.survey import ZONE
from vegcube.pipelines.report import words
from vegcube.pipelines.report.figures import against_observed
from vegcube.pipelines.report.maps import Mapper, trust_maps
from vegcube.pipelines.report.page import Report, Section
from vegcube.pipelines.sharing import publish_model
from vegcube.pipelines.stages import CUBE, RESULT, Run

_MOST_ROWS = 40  # Of a table on the page.


def publish(run: Run, sample: Sample, choice: BestModel, analysis: Analysis) -> Report:
    """Write the tables and maps, and put the report together."""
    recipe, comparison = run.recipe, choice.comparison_
    result = run.lazy(RESULT).assign({ZONE: run.lazy(CUBE)[ZONE]})
    made = {
        "comparison": comparison.scores(),
        "folds": comparison.by_fold(),
        "plots": tables.plot_table(choice, sample),
        "terms": tables.term_table(choice, sample),
        "local_coefficients": tables.local_table(choice, sample),
        "compartments": tables.compartment_table(recipe, sample, result),
        **tables.residual_tables(recipe, choice, sample),
    }
    for name, table in made.items():
        if table is not None:
            run.table(name, table)
    publish_model(run, choice)
    run.notes += findings.notes(recipe, sample, choice, made["compartments"])

    maps = run.maps(lambda tile: tile)
    mapper = Mapper(maps.prediction.notnull())
    name, units = recipe.survey.name, recipe.plots.units
    label = f"{name} ({units})" if units else name
    zones = recipe.survey.zones.shapes if recipe.survey.zones else []
    held_out = {one: comparison.spatial(one) for one in (choice.best_, choice.mapped_)}
    pairs = {one: (rows.observed, rows.predicted) for one, rows in held_out.items()}
    sections = [
        Section(
            f"Map by {choice.mapped_}",
            "Dots are the plots. The interval is wide enough to have held "
            f"{choice.level:.0%} of the plots when their blocks were left out. Where the inputs "
            "are unlike those of any plot, the scores below don't apply.",
            [
                figures.prediction_map(mapper, maps, label, sample.points, zones),
                trust_maps(mapper, maps, choice.level, units, sample.points),
            ],
        ),
        Section(
            "Comparison",
            "Every score is of plots that the model had not seen, and predictors were chosen anew "
            "in each fold. Random splits keep each plot's neighbours in training, which flatters "
            "spatial models, so the spatial blocks decide. Dots and ± show the spread among folds."
            + (
                f" A model marked{MAPPABLE} has only the predictors with a map."
                if any(MAPPABLE in one for one in choice.models_)
                else ""
            ),
            [
                figures.errors_by_fold(comparison, label),
                against_observed(pairs, f"Observed {label}"),
            ],
            findings.scores_in_words(made["comparison"], comparison.ranking()),
        ),
        _residual_section(mapper, maps, sample, choice, made),
        _term_section(mapper, maps, choice, analysis, made["terms"]),
        Section(
            "Compartments" if len(zones) else "The whole map",
            "Means and totals are of the map, and cover the part that it has a value for."
            + (f" The first {_MOST_ROWS} are shown." if len(zones) > _MOST_ROWS else ""),
            table=findings.compartments_in_words(made["compartments"][:_MOST_ROWS]),
        ),
    ]
    scores = made["comparison"].set_index(["split", "model"])
    headline, *sentences = findings.on_models(choice, scores, name, units)
    return Report(
        recipe.title or f"Plot models of {name}",
        headline,
        [
            *sentences,
            *findings.on_map(made["compartments"], recipe),
            findings.on_residuals(made["morans_i"], choice.best_),
            findings.on_rows(sample),
        ],
        sections,
        findings.method(recipe, sample, choice),
        {
            "best_model": choice.best_,
            "mapped_model": choice.mapped_,
            "plots": len(sample.target),
            "dropped": sample.dropped,
            **scores.loc[(SPATIAL, choice.best_), ["r2", "rmse", "mae"]].to_dict(),
        },
    )


def _residual_section(
    mapper: Mapper, maps: xr.Dataset, sample: Sample, choice: BestModel, made: dict[str, Any]
) -> Section:
    local = made["residuals"][made["residuals"].residuals == tables.FITTED]
    ranked = [name for name in choice.comparison_.ranking() if name in set(local.model)]
    shown = {name: local[local.model == name] for name in (ranked[-1], ranked[0])}
    bands = made["correlogram"]
    bands = bands[~bands.model.astype(str).str.endswith(MAPPABLE)]
    found = made["morans_i"].pivot(index="model", columns="residuals", values=["I", "z"])
    found = found.loc[choice.comparison_.ranking()]
    columns = {
        f"{key}, {kind}": found[key, kind].map(f"{{:z.{digits}f}}".format).replace("nan", "")
        for kind in (tables.FITTED, tables.HELD_OUT)
        for key, digits in (("I", 3), ("z", 1))
    }
    return Section(
        "Spatial pattern of the residuals",
        f"Moran's I is near 0 if a model leaves no pattern; a z beyond ±{figures.SIGNIFICANT} is "
        "significant, and has a dot in the correlogram. The maps colour the plots with a "
        "significant local I, which a few in a hundred have by chance. The mean's residuals show "
        "the variable's own pattern.",
        [figures.correlograms(bands), figures.residual_maps(mapper, maps, sample.points, shown)],
        pd.DataFrame(columns).rename_axis("Model").reset_index(),
    )


def _term_section(
    mapper: Mapper, maps: xr.Dataset, choice: BestModel, analysis: Analysis, terms: pd.DataFrame
) -> Section:
    local = {key: attrs for key, attrs in analysis.titles.items() if "term" in attrs}
    names = {key: attrs["term"] for key, attrs in local.items()}
    text = "The terms that were kept on all plots. A local model's coefficient is its median."
    if local:
        text += f" The maps are those of {next(iter(local.values()))['model']}."
    terms = terms[terms.model.isin(choice.models_.keys() - {MEAN, KRIGING})]
    terms = terms[~terms.model.str.endswith(MAPPABLE)]
    table = terms.groupby("term", sort=False).vif.first().map(words.number).to_frame("VIF")
    for name, rows in terms.dropna(subset="coefficient").groupby("model", sort=False):
        table[name] = rows.set_index("term").coefficient.map(words.number)
    shown = dict(list(names.items())[1:]) or names
    drawn = [figures.coefficient_maps(mapper, maps, shown)] if shown else []
    return Section("Coefficients", text, drawn, table.rename_axis("Term").reset_index())
