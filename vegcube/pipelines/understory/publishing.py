"""The understory job's maps, tables and report."""

import xarray as xr

from vegcube.pipelines.report.figures import against_observed
from vegcube.pipelines.report.maps import Mapper, trust_maps
from vegcube.pipelines.report.page import Report, Section
from vegcube.pipelines.sharing import publish_model
from vegcube.pipelines.stages import Run
from vegcube.pipelines.understory import figures, findings, tables
from vegcube.pipelines.understory.analysis import UNDERSTORY
from vegcube.pipelines.understory.fieldwork import tree_pavd
from vegcube.pipelines.understory.study import Study

_UNITS = {"m2 m-3": "m²/m³", "m2 m-2": "m²/m²", "1": ""}


def publish(run: Run, study: Study, totals: xr.Dataset) -> Report:
    """Write the tables and maps, and put the report together."""
    scores, means = tables.score_table(study), tables.map_table(study, totals)
    filters = tables.filter_table(study)
    run.table("scores", scores)
    run.table("maps", means)
    run.table("filters", filters)
    run.table("features", tables.feature_table(study))
    run.table("footprints", tables.footprint_table(study))
    if study.plots is not None:
        run.table("plots", tables.located(study.plots))
    for season, model in study.models.items():
        publish_model(run, model, season if len(study.models) > 1 else "")

    recipe, analysis = run.recipe, study.analysis
    units = _UNITS.get(recipe.variable.units, recipe.variable.units)
    titles = {name: findings.title(name) for name in analysis.edges}
    seasons = {season: titles[name] for season, name in analysis.names.items()}
    maps = run.maps(lambda tile: tile)
    mapper = Mapper(maps[list(titles)].notnull().to_dataarray().any("variable"))
    main = UNDERSTORY if UNDERSTORY in titles else next(iter(titles))
    held_out = {
        seasons[season]: (model.held_out_.observed, model.held_out_.prediction)
        for season, model in study.models.items()
    }
    limits = xr.Dataset({part: maps[f"{main}_{part}"] for part in ("lower", "upper", "applicable")})
    shots = study.footprints.table.to_crs(str(run.inputs.first.grid.crs)).get_coordinates()
    sections = [
        Section(
            "Maps",
            "Each season has a model of its own, from its own footprints and imagery. Pixels that "
            "were never clear, or lie outside the mask, have no value.",
            [
                figures.maps(mapper, maps, titles, analysis.edges, units),
                figures.histograms(totals, titles, analysis.edges, units),
            ],
            findings.maps_in_words(means),
        ),
        Section(
            f"Where to trust the map of {findings.title(main, capital=False)}",
            "Where the imagery is unlike that at any footprint (the dots), the model is guessing, "
            "and neither the scores nor the interval hold.",
            [trust_maps(mapper, limits, analysis.level, units, shots.to_numpy())],
        ),
        Section(
            "Validation",
            f"Blocks of {study.block_size:,g} m were held out in turn, and the window, the "
            "features and the settings chosen afresh without them. A random split leaves "
            "neighbours on both sides, so it tends to flatter.",
            [against_observed(held_out, "GEDI")],
            findings.scores_in_words(scores),
        ),
        *_field_sections(study),
        Section(
            "Features",
            "Collinear features were dropped, and the rest ranked by recursive elimination, best "
            "first. The model uses the green ones: it validates better without the grey.",
            [figures.rankings(study.models, seasons)],
        ),
        Section(
            "Footprints kept and dropped",
            "Each step counts only the shots that the steps before it have left.",
            table=findings.filters_in_words(filters),
        ),
    ]
    headline, *sentences = findings.sentences(study, means.set_index("map"), scores, main, units)
    return Report(
        recipe.title or ("Understory density" if recipe.maps_understory else "Forest structure"),
        headline,
        sentences,
        sections,
        findings.method(recipe, study, seasons),
        findings.summary(study, means, scores),
    )


def _field_sections(study: Study) -> list[Section]:
    sections = []
    if len(pairs := tables.plot_pairs(study)):
        text = "The plots' understory readings played no part in making the map."
        figure = against_observed(
            {"Understory density": (pairs.observed, pairs.prediction)}, "Field plots"
        )
        sections.append(Section("Understory in the field", text, [figure]))
    if study.canopy and study.lines:
        trees = tree_pavd(study.plots)
        gains = (trees.tree_pavd_growing - trees.tree_pavd_dormant).to_numpy()
        sections.append(
            Section(
                "The canopy's own growth",
                "Understory density is growing less dormant PAVD, less k: what the trees gain. "
                "Field readings of PAI become PAVD through a line fitted on each season's shots.",
                [figures.canopy(study.footprints, study.lines, gains, study.canopy.gain.k)],
            )
        )
    return sections
