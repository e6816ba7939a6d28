"""What the plots job found, in sentences."""

import numpy as np
import pandas as pd

from vegcube.cube.metres import is_local
from vegcube.models.spatial.choice import BestModel
from vegcube.models.spatial.comparison import RANDOM, SPATIAL
from vegcube.pipelines.plots.figures import SIGNIFICANT
from vegcube.pipelines.plots.recipe import PlotsRecipe
from vegcube.pipelines.plots.study import KRIGING, MEAN, Sample
from vegcube.pipelines.plots.survey import ZONE, lacking
from vegcube.pipelines.plots.tables import FITTED
from vegcube.pipelines.report import words

_WEAK_R2 = 0.2


def on_models(choice: BestModel, scores: pd.DataFrame, name: str, units: str) -> list[str]:
    """The headline, how sure the winner is, and what the map rests on."""
    spatial, (best, second, *_) = scores.loc[SPATIAL], choice.comparison_.ranking()

    def skill(model: str) -> str:
        return (
            f"R² {spatial.r2[model]:.2f}, RMSE {words.number(spatial.rmse[model])} {units}".strip()
        )

    if best == MEAN:
        found = [f"No model predicts {name} better than the plots' mean."]
    else:
        errors = [
            (rows := choice.comparison_.spatial(one)).predicted - rows.observed
            for one in (best, second)
        ]
        gains = (errors[1] ** 2 - errors[0] ** 2).groupby(choice.comparison_.blocks).sum()
        rival = "is also" if (first := scores.rmse[RANDOM].idxmin()) == best else f"{first} is"
        lead = "clear" if gains.mean() > 2 * gains.sem() else "within chance"
        found = [
            f"{best} predicts {name} best in spatial cross-validation: {skill(best)}.",
            f"Its lead over {second} ({skill(second)}) is {lead}. On random 80/20 splits it has R² "
            f"{scores.r2[RANDOM, best]:.2f}, and {rival} best.",
        ]
    if (mapped := choice.mapped_) != best:
        other = f"; kriging has R² {spatial.r2[KRIGING]:.2f}" * (mapped != KRIGING)
        found.append(
            f"Some of its inputs exist only at the plots, so the map is by {mapped}, the best that "
            f"can be mapped ({skill(mapped)}{other})."
        )
    if mapped == MEAN:
        found.append("The map is flat, as no pattern in it would hold up on new ground.")
    elif spatial.r2[mapped] < _WEAK_R2:
        found.append("The map explains little away from the plots; don't rely on its detail.")
    return found


def on_map(compartments: pd.DataFrame, recipe: PlotsRecipe) -> list[str]:
    area = compartments.area_ha * compartments.mapped_share
    if not area.sum():
        return []
    mean, applicable = (
        (compartments[key] * area).sum() / area.sum() for key in ("mean", "applicable_share")
    )
    total = ""
    if "total" in compartments:
        amount = f"{words.number(compartments.total.sum())} {recipe.plots.total_units}"
        total = f", or {amount.rstrip()} in all"
    return [
        f"Over {words.number(area.sum())} ha the map averages "
        f"{f'{words.number(mean)} {recipe.plots.units}'.strip()}{total}. "
        f"Of that area, {words.percent(applicable)} is within the area of applicability."
    ]


def on_residuals(morans: pd.DataFrame, model: str) -> str:
    rows = morans[morans.model == model]
    row = rows.sort_values("residuals", key=lambda kinds: kinds != FITTED).iloc[0]
    pattern = "are still clustered" if row.z > SIGNIFICANT else "show no clustering"
    return (
        f"The {row.residuals} residuals of {model} {pattern}: Moran's I {row.I:.2f}, z {row.z:.1f}."
    )


def on_rows(sample: Sample) -> str:
    used, lost = len(sample.target), sum(sample.dropped.values())
    if not lost:
        return f"All {used:,} plots were used."
    reasons = lacking(sample.dropped)
    return f"Of {used + lost:,} rows, {used:,} were used and {lost:,} dropped: {reasons}."


def notes(
    recipe: PlotsRecipe, sample: Sample, choice: BestModel, compartments: pd.DataFrame
) -> list[str]:
    """What was awkward in the data, and how it was handled."""
    table, found = sample.predictors.table, []
    if repeated := int(pd.DataFrame(sample.points).duplicated(keep=False).sum()):
        found.append(
            f"{repeated} plots share their coordinates with another. Spatial folds keep them "
            "together, and kriging takes their mean."
        )
    predictors = sample.mappable + sample.at_plots
    if constant := [name for name in predictors if table[name].nunique() == 1]:
        found.append(f"The same on every plot, and so not used: {', '.join(constant)}.")
    if len(predictors) > len(table) / 5:
        found.append(
            f"{len(predictors)} predictors are many for {len(table)} plots, so chance has a part "
            "in which are kept. The scores allow for that; the coefficients don't."
        )
    if (gwr := choice.models_.get("GWR")) and (flat := int(np.sum(gwr.model_.singular_))):
        found.append(f"Around {flat} plots a predictor is constant; GWR uses its global slope.")
    if outside := int((table[ZONE] < 0).sum()):
        found.append(
            f"{outside} plots lie outside the compartments. They are used, but not mapped."
        )
    if recipe.zones and recipe.plots.groups:
        found.append("The compartments of [zones] are the groups, and plots.groups is not used.")
    if partial := int((~(compartments.mapped_share > 0.95)).sum()):
        found.append(
            f"In {words.count(partial, 'compartment')}, the map has gaps: inputs are missing, or "
            "no cell lies inside. Totals cover only the mapped part."
        )
    return found


def scores_in_words(scores: pd.DataFrame, ranking: list[str]) -> pd.DataFrame:
    table = pd.DataFrame({"Model": ranking})
    for split in SPATIAL, RANDOM:
        rows = scores[scores.split == split].set_index("model").loc[ranking]
        for key, title in {"r2": "R²", "rmse": "RMSE", "mae": "MAE"}.items():
            fitting = int(np.clip(2 - np.log10(scores[key].max() + 1e-9) // 1, 0, 9))
            digits = 2 if key == "r2" else fitting
            pairs = zip(rows[key], rows[f"{key}_sd"], strict=True)
            table[f"{title}, {split}"] = [
                f"{value:,.{digits}f}" + f"\xa0±{spread:,.{digits}f}" * (spread == spread)
                for value, spread in pairs
            ]
    return table


def compartments_in_words(compartments: pd.DataFrame) -> pd.DataFrame:
    return words.table(
        compartments,
        compartment=("Name", str),
        area_ha=("Hectares", words.number),
        plots=("Plots", str),
        plot_mean=("Plots' mean", words.number),
        mean=("Map's mean", words.number),
        total=("Total", words.number),
        applicable_share=("Applicable", words.percent),
    )


def method(recipe: PlotsRecipe, sample: Sample, choice: BestModel) -> dict[str, str]:
    options, comparison = recipe.model, choice.comparison_
    steps = (
        "Stepwise regression (p under 0.05 to enter, over 0.1 to leave), then " * options.stepwise
    )
    facts = {
        "Mappable predictors": ", ".join(sample.mappable) or "None",
        "Only at plots": ", ".join(sample.at_plots) or "None",
        "Screening": f"{steps}VIF at most {options.vif:g}",
        "Validation": f"{len(comparison.folds)} folds of {comparison.blocks.max() + 1} blocks, "
        f"each {comparison.block_size:,.0f} m square; {options.repeats} random 80/20 splits",
        "Moran's I": f"Among each plot's {recipe.residuals.neighbours} nearest neighbours",
    }
    if recipe.rasters():
        facts["Sampling"] = (
            f"Means over discs of {recipe.plots.plot_radius:g} m, at plots and cells alike"
        )
    if is_local(recipe.survey.crs):
        facts["Coordinates"] = "No CRS is known; x and y are taken as metres"
    if gwr := choice.models_.get("GWR"):
        model = gwr.model_
        facts["GWR"] = (
            f"{model.kernel.capitalize()} kernel of {model.bandwidth_:,.0f} "
            f"{'neighbours' if model.adaptive else 'm'}; AICc {model.aicc_:,.1f}"
        )
    if mixed := choice.models_.get("MixedModel"):
        model = mixed.model_
        groups = "compartments" if sample.groups == ZONE else sample.groups
        facts["Mixed model"] = "".join(
            f"SD {words.number(one)} among {groups}; " for one in model.group_sd_
        ) + (
            f"residuals with SD {words.number(model.residual_sd_)}, range {model.range_:,.0f} m "
            f"and nugget {model.nugget_:.2f}"
        )
    fit = choice.models_[KRIGING].model_.variogram_
    facts["Kriging"] = (
        f"Ordinary; {fit.shape} variogram with nugget {words.number(fit.nugget)}, partial sill "
        f"{words.number(fit.partial_sill)} and range {fit.range:,.0f} m"
    )
    return facts
