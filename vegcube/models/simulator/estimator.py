"""The estimator that simulates NDVI from daily weather."""

import copy
import dataclasses
import functools
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from vegcube.cube.along_time import along_time
from vegcube.cube.errors import InputError, check_choice
from vegcube.cube.periods import Period
from vegcube.cube.storage import Location
from vegcube.models.neural import Weights, load_keras
from vegcube.models.options import COUNT, POSITIVE, SHARE_OR_ZERO, Rule, check_options, whole
from vegcube.models.saving import Model
from vegcube.models.simulator import blocks, places, records
from vegcube.models.simulator.bilstm import BiLstm
from vegcube.models.simulator.fitting import ALL, train_networks
from vegcube.models.simulator.ranges import WeatherRange
from vegcube.models.simulator.streaming import Streaming
from vegcube.models.simulator.training import Settings

_ARCHITECTURES: dict[str, Any] = {"streaming": Streaming, "bilstm": BiLstm}
_RULES = {
    **dict.fromkeys(("layers", "units", "window", "pixels", "min_pixels"), COUNT),
    **dict.fromkeys(("epochs", "samples", "batch_size"), COUNT),
    **dict.fromkeys(("learning_rate", "max_minutes"), POSITIVE),
    **dict.fromkeys(("patience", "seed"), whole(0)),
    "dropout": SHARE_OR_ZERO,
    "bidirectional": Rule("true or false", lambda value: isinstance(value, bool)),
}


class NdviSimulator(Model):
    """Learn how NDVI follows daily weather, then give it for any days that have weather.

    Options left as None take the architecture's own value, given as (streaming, bilstm).

    Parameters
    ----------
    architecture
        "streaming" reads each day once, and knows each place's own climate and season. "bilstm"
        is the published network, one for each class, which knows only the weather.
    layers, units, dropout
        The hidden layers (1, 2), their units in each direction (64, 200), and the share dropped
        in training (0, 0.5).
    bidirectional, window
        Whether the BiLSTM also reads backwards, and how many days it reads.
    pixels, min_pixels
        The most places of each class to learn from, and the fewest that get their own BiLSTM.
    epochs, samples, batch_size, learning_rate
        The most epochs (30, 100), the examples drawn for each (16,384, 4,096) and for a batch
        (256, 64), and the first learning rate (0.005, 0.01).
    patience
        Stop after so many epochs (8, 10) that don't improve on the last fifth of each record.
    max_minutes
        A limit on training, for all classes together. The result then depends on the machine.
    seed
        Fixes the random draws.
    """

    places_: places.Known
    weights_: dict[str, Weights]
    shifts_: NDArray
    history_: pd.DataFrame

    def __init__(
        self,
        architecture: Literal["streaming", "bilstm"] = "streaming",
        *,
        layers: int | None = None,
        units: int | None = None,
        dropout: float | None = None,
        bidirectional: bool = True,
        window: int = 90,
        pixels: int = 500,
        min_pixels: int = 10,
        epochs: int | None = None,
        samples: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        patience: int | None = None,
        max_minutes: float | None = None,
        seed: int = 0,
    ) -> None:
        self.architecture = architecture
        self.layers = layers
        self.units = units
        self.dropout = dropout
        self.bidirectional = bidirectional
        self.window = window
        self.pixels = pixels
        self.min_pixels = min_pixels
        self.epochs = epochs
        self.samples = samples
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.patience = patience
        self.max_minutes = max_minutes
        self.seed = seed

    def fit(
        self,
        weather: Any,
        ndvi: Any,
        cover: Any = None,
        *,
        checkpoint: Location | None = None,
        remember: bool = True,
    ) -> Self:
        """Learn from every variable of the weather, on the days and places that also have NDVI.

        Weather and NDVI are cubes on one grid, or series by `site`, or tables with the columns
        `site` and `date`. Composites are carried to days. `cover` is each place's IGBP class.
        With a `checkpoint` folder, an interrupted fit goes on from its last epoch. The model
        keeps what it learns of each place, under a kilobyte, unless `remember` is false.
        """
        settings = self.settings()
        weather, ndvi = records.read_weather(weather), records.read_ndvi(ndvi)
        names = places.classes_on(records.on_same_places(weather, ndvi, "NDVI")[0], cover)
        sample, classes, notes = places.draw_sample(weather, ndvi, names, self.pixels, self.seed)
        load_keras()
        fitted = self._bare()  # A failed fit leaves this model as it was.
        fitted.feature_names_in_ = np.array(list(weather), object)
        fitted.classes_, fitted.notes_ = classes, notes
        fitted.range_ = WeatherRange.of(sample.weather, weather)
        fitted.design_ = _ARCHITECTURES[self.architecture](settings, len(weather), len(classes))
        train_networks(fitted, sample, checkpoint)
        self.__dict__ = (fitted.adapt(weather, ndvi, cover) if remember else fitted).__dict__
        return self

    def predict(
        self,
        weather: Any,
        ndvi: Any = None,
        cover: Any = None,
        *,
        dates: Any = None,
        period: str | Period | None = None,
    ) -> xr.DataArray:
        """Daily NDVI, each day from the weather up to it. Lazy if the weather is.

        Parameters
        ----------
        ndvi, cover
            The history and class of places that the model was not fitted on. The weather must
            cover that history too; if it doesn't, see `adapt`.
        dates
            Keep only a span such as "2050/2060", or a list of dates. Earlier weather still counts.
        period
            Keep only each period's middle day, labelled with its first, as composites are.
        """
        weather, profile = self._profile(weather, ndvi, cover)
        labels, rows = records.wanted_days(weather.indexes["time"], dates, period)
        days = records.Days.of(weather.indexes["time"])
        given = days.rows[: days.rows.searchsorted(rows[-1]) + 1]  # Later days needn't be read.
        days = records.Days(given, days.phase[: given[-1] + 1])
        weather = weather.head(time=len(given))
        simulate = functools.partial(blocks.simulate, days, rows)
        result = along_time(
            simulate, *weather.values(), profile, labels=labels, shared=self._bare()
        )
        return result.rename("ndvi").assign_attrs(
            long_name="NDVI simulated from weather", units="1"
        )

    def adapt(self, weather: Any, ndvi: Any, cover: Any = None) -> Self:
        """A copy that knows these places instead, from their history. The network is unchanged."""
        adapted = self._bare()
        adapted.places_ = places.Known.of(adapted._profile(weather, ndvi, cover)[1])
        return adapted

    def beyond_range(self, weather: Any) -> xr.Dataset:
        """By variable and for `any`: each place's share of days with weather unlike all training.

        That is a day, or the mean of the 30 up to it, outside the range that the model learnt on.
        The streaming model also flags a year further from a known place's mean than any it saw.
        """
        self.check_fitted()
        weather = records.read_weather(weather, list(self.feature_names_in_))
        profile = self._known().at(weather, self.design_.profile_size)[0][places.HEADER :]
        return self.range_.beyond(
            weather, None if self.design_.by_class else self.design_.means(profile)
        )

    def settings(self) -> Settings:
        """The options, checked, with the architecture's own values in place of None."""
        check_choice("architecture", self.architecture, _ARCHITECTURES)
        check_options(self, **_RULES)
        given = {name: value for name, value in self.get_params().items() if value is not None}
        defaults = _ARCHITECTURES[self.architecture].defaults
        return dataclasses.replace(defaults, **{k: given[k] for k in vars(defaults) if k in given})

    def network(self, name: str = ALL) -> Any:
        """A trained network as a Keras model: the one for all classes, or a class's own."""
        self.check_fitted()
        check_choice("network", name, self.weights_)
        network = self.design_.network()
        network.set_weights(self.weights_[name])
        return network

    def _profile(self, weather: Any, ndvi: Any, cover: Any) -> tuple[xr.Dataset, xr.DataArray]:
        """The weather, and what is known of each of its places, along a stand-in for `time`."""
        self.check_fitted()
        weather = records.read_weather(weather, list(self.feature_names_in_))
        self.range_.check_units(weather)
        if ndvi is not None:
            ndvi = records.read_ndvi(ndvi)
            weather = records.on_same_places(weather, ndvi, "NDVI")[0]
        elif hasattr(self, "places_"):
            weather = self.places_.under(weather)
        stored, familiar = self._known().at(weather, self.design_.profile_size)
        classes = stored.isel(time=[places.CLASS]).fillna(-1)
        if cover is not None:
            names = places.classes_on(weather, cover)
            numbers = pd.Index(self.classes_).get_indexer(names.values.ravel())
            classes = names.copy(data=numbers.reshape(names.shape)).expand_dims("time")

        if self.design_.by_class:
            if ALL not in self.weights_ and (classes < 0).all():
                raise InputError(
                    f"The model has a network for each of {', '.join(self.classes_)}; "
                    "give these places' classes as cover=."
                )
            return weather, classes
        if ndvi is not None:
            history, target = records.paired(weather, ndvi)
            if history.sizes["time"] > records.LEAST_SPAN:
                study = functools.partial(blocks.study, records.Days.of(history.indexes["time"]))
                series = *history.values(), target, classes, stored
                labels = pd.RangeIndex(stored.sizes["time"], name="time")
                return weather, along_time(study, *series, labels=labels, shared=self._bare())
            if not familiar:
                raise places.too_little_overlap(weather, ndvi)
        if not familiar:
            raise InputError(
                "The model doesn't know all of these places. Give their NDVI history as ndvi=, "
                "with weather that covers it; or call adapt() with it first."
            )
        return weather, stored

    def _known(self) -> places.Known:
        return getattr(self, "places_", None) or places.Known.nothing()

    def _bare(self) -> Self:
        """The model without its places, which reach workers chunk by chunk."""
        bare = copy.copy(self)
        bare.__dict__.pop("places_", None)
        return bare
