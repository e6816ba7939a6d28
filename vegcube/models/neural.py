"""What the Keras models share: a quiet import, seeding, and weights as plain arrays."""

import functools
import os
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vegcube.cube.errors import InputError
from vegcube.cube.extras import require

# What a model keeps, saves and sends to workers in place of its network. `set_weights` takes it.
Weights: TypeAlias = list[NDArray]

_SEEDING = threading.RLock()


@functools.cache
def load_keras() -> Any:
    """Keras on TensorFlow, without the notices that TensorFlow prints on import."""
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    # oneDNN announces itself at any log level, and its sums depend on the order of threads.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    require("tensorflow", "neural")
    keras = require("keras", "neural")
    if (backend := keras.backend.backend()) != "tensorflow":
        raise InputError(
            f"Keras runs on {backend} here; set KERAS_BACKEND=tensorflow before Python starts."
        )
    return keras


def load_tensorflow() -> Any:
    """TensorFlow itself, imported as quietly."""
    load_keras()
    return require("tensorflow", "neural")


@contextmanager
def seeded(seed: int) -> Iterator[Any]:
    """Give Keras; layers made inside have the same initial weights and dropout every time.

    Layers draw their seeds from Python's generator. `keras.utils.set_random_seed` would reset it
    for good, and NumPy's too, under the user's own code. Shuffle with a generator of your own.
    """
    keras = load_keras()
    with _SEEDING:
        state = random.getstate()
        random.seed(int(seed))
        try:
            yield keras
        finally:
            random.setstate(state)


def weights_of(network: Any) -> Weights:
    """A copy of a network's weights."""
    return [np.array(weight) for weight in network.get_weights()]


def forward(weights: Weights, values: NDArray) -> NDArray:
    """A trained perceptron with ReLU on rows, in NumPy, which spares workers TensorFlow."""
    for kernel, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        values = values @ kernel
        values += bias
        np.maximum(values, 0, out=values)
    return values @ weights[-2] + weights[-1]
