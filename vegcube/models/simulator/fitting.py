"""Which networks a simulator has, which places each learns from, and training them all."""

import dataclasses
import hashlib
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vegcube.cube.errors import InputError
from vegcube.cube.storage import Folder, Location
from vegcube.models.simulator import records
from vegcube.models.simulator.classes import OTHER
from vegcube.models.simulator.training import HISTORY, train

if TYPE_CHECKING:
    from vegcube.models.simulator.estimator import NdviSimulator

ALL = "all"  # The network that learns from every class.

_SHIFT_DAYS = 96


def train_networks(
    model: "NdviSimulator", sample: records.Sample, checkpoint: Location | None
) -> None:
    """Give a model its `weights_`, `shifts_` and `history_`."""
    design, weather = model.design_, model.range_.standardise(sample.weather)
    groups = _groups(model, sample.classes)
    settings = design.settings
    if settings.max_minutes:
        settings = dataclasses.replace(settings, max_minutes=settings.max_minutes / len(groups))
    model.weights_, histories = {}, []
    for name, chosen in groups.items():
        data = weather[:, chosen], sample.ndvi[:, chosen], sample.classes[chosen]
        examples = design.examples(sample.phase, *data)
        if examples.late.all() or not examples.late.any():
            raise InputError(
                f"No NDVI follows {settings.window} unbroken days of weather; fill the "
                "weather's gaps, or shorten the window."
            )
        folder = None
        if checkpoint is not None:  # Named for its data and options, so it resumes no other.
            digest = hashlib.blake2b(repr(design).encode(), digest_size=12)
            for part in sample.phase, *data:
                digest.update(np.ascontiguousarray(part).data)
            folder = Folder.at(checkpoint) / digest.hexdigest()
        model.weights_[name], history = train(design.network(), examples, settings, name, folder)
        table = pd.DataFrame(history, columns=HISTORY)
        histories.append(table.assign(network=name, epoch=table.index + 1))
    model.shifts_ = _shifts(model, sample, weather)
    model.history_ = pd.concat(histories, ignore_index=True)[["network", "epoch", *HISTORY]]


def _shifts(model: "NdviSimulator", sample: records.Sample, weather: NDArray) -> NDArray:
    """How far each class lies above a BiLSTM of all classes, which can't tell them apart."""
    shifts, random = np.zeros(len(model.classes_) + 1), np.random.default_rng(model.seed)
    for at, name in enumerate(model.classes_):
        if model.design_.by_class and name not in model.weights_ and len(model.classes_) > 1:
            chosen = np.flatnonzero(sample.classes == at)[: model.min_pixels]
            seen = np.flatnonzero(np.isfinite(sample.ndvi[:, chosen]).any(1))
            rows = np.sort(random.permutation(seen)[:_SHIFT_DAYS])
            found = model.design_.simulate(model.weights_[ALL], None, weather[:, chosen], rows)
            errors = np.ma.masked_invalid(sample.ndvi[np.ix_(rows, chosen)] - found)
            shifts[at] = errors.sum() / errors.count() if errors.count() else 0
    return shifts  # The last, for a class that is unknown, stays 0.


def _groups(model: "NdviSimulator", classes: NDArray) -> dict[str, NDArray]:
    """The places that each network learns from."""
    if not model.design_.by_class:
        return {ALL: np.arange(len(classes))}
    groups = {name: np.flatnonzero(classes == at) for at, name in enumerate(model.classes_)}
    own = {
        name: chosen
        for name, chosen in groups.items()
        if name != OTHER and len(chosen) >= model.min_pixels
    }
    model.notes_ += [
        f"The class {name} has {len(chosen)} of the {model.min_pixels} pixels that a network of "
        "its own needs, so it takes one that learnt from all classes, shifted to its mean."
        for name, chosen in groups.items()
        if name not in (*own, OTHER)
    ]
    if len(own) < len(groups):
        order = np.random.default_rng(model.seed).permutation(len(classes))
        own[ALL] = np.sort(order[: model.pixels])
    return own
