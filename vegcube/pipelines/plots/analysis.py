"""What the plots job does to each tile."""

import re
from dataclasses import dataclass

import xarray as xr

from vegcube.models.mapping import map_attributes, predict_map
from vegcube.models.spatial.choice import BestModel, PlotMap
from vegcube.models.spatial.gwr import GWR
from vegcube.models.spatial.plot_model import PlotModel
from vegcube.pipelines.plots.recipe import PlotsRecipe
from vegcube.pipelines.plots.survey import ZONE


@dataclass
class Analysis:
    """The map with its uncertainty, and the local coefficients."""

    model: PlotMap
    local: PlotModel | None
    titles: dict[str, dict[str, str]]  # The attributes of each map.

    @classmethod
    def of(cls, recipe: PlotsRecipe, choice: BestModel) -> "Analysis":
        """The coefficients are the mapped model's if they vary, and else the GWR's."""
        titles = map_attributes(recipe.survey.name, recipe.plots.units or "1", choice.level)
        titles["prediction"]["model"] = choice.mapped_
        name = choice.mapped_ if hasattr(choice.map_.model.model_, "coefficients") else "GWR"
        if local := choice.models_.get(name):
            for key, term in _coefficients(local).items():
                title = f"{name} coefficient of {term}"
                titles[key] = {"long_name": title, "model": name, "term": term}
        return cls(choice.map_, local, titles)

    def __call__(self, tile: xr.Dataset) -> xr.Dataset:
        maps = predict_map(self.model, tile)
        if self.local:
            # A GWR's coefficients need only the place, so they have a map if its predictors don't.
            by_place = isinstance(self.local.model_, GWR)
            model, features = (self.local.model_, ()) if by_place else (self.local, None)
            slopes = predict_map(model, tile, features=features, method="coefficients")
            layers = slopes.data_vars.values()
            maps = maps.assign(dict(zip(_coefficients(self.local), layers, strict=True)))
        maps = maps.compute(scheduler="synchronous").where(tile[ZONE].notnull())
        for name, attrs in self.titles.items():
            maps[name].attrs = attrs
        return maps


def _coefficients(model: PlotModel) -> dict[str, str]:
    """The intercept and each term, by the name of its map, which is safe as a file's name."""
    terms: dict[str, str] = {}
    for term in "intercept", *model.terms_:
        name = "coefficient_" + re.sub(r"\W+", "_", term).strip("_").lower()
        terms[f"{name}_{len(terms)}" if name in terms else name] = term
    return terms
