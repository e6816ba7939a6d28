"""Cross-validation: its fits as tasks, and a choice of settings in few of them."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vegcube.cube.errors import InputError
from vegcube.cube.tasks import run_tasks
from vegcube.models.splits import Fold, block_folds, subsample

TUNING_ROWS = 2000


def tuning_folds(
    count: int, groups: ArrayLike | None, folds: int, seed: int
) -> tuple[NDArray[np.int64], list[Fold]]:
    """The rows to tune on, and folds among those that keep each group together."""
    labels = np.arange(count) if groups is None else np.asarray(groups)
    if labels.shape != (count,):
        raise InputError(f"Give one group for each of the {count} rows, not {labels.shape}.")
    rows = subsample(count, TUNING_ROWS, seed=seed)
    return rows, block_folds(labels[rows], folds, seed=seed)


def each_task(fit: Callable[..., Any], arguments: Iterable[tuple]) -> list[Any]:
    """The result of a fit for each tuple of arguments, in their order, from parallel tasks."""

    def numbered(number: int, own: tuple) -> tuple[int, Any]:
        return number, fit(*own)

    found = dict(run_tasks(functools.partial(numbered, *task) for task in enumerate(arguments)))
    return [found[number] for number in range(len(found))]


def clearly_less(errors: NDArray, others: NDArray, margin: float = 1) -> bool:
    """Whether the same rows' errors are smaller, by this many of the gain's standard errors."""
    gain = others - errors
    return bool(gain.mean() > margin * gain.std() / len(gain) ** 0.5)


def descend(
    errors: Callable[..., NDArray], choices: Mapping[str, Any], start: Sequence[int]
) -> dict[str, Any]:
    """Walk along ordered lists of choices, from these places, while the rows' errors clearly fall.

    On noisy data the best point of a whole grid is mostly luck, so start from a cautious model.

    >>> choices = {"a": range(7), "b": [-1, 0, 1, 2]}
    >>> descend(lambda a, b: np.full(9, (a - 5) ** 2 + abs(b)), choices, [0, 3])
    {'a': 5, 'b': 0}
    """

    def settings(place: tuple[int, ...]) -> dict[str, Any]:
        return {name: choices[name][step] for name, step in zip(choices, place, strict=True)}

    errors_at = functools.cache(lambda place: errors(**settings(place)))
    sizes, axes = np.array(list(map(len, choices.values()))), np.eye(len(choices), dtype=int)
    # The first two settings may trade against each other, which leaves a slanting valley.
    steps = [*axes, *(axes[:1] - axes[1:2])]
    best, last = tuple(np.minimum(start, sizes - 1)), None
    while best != last:
        last = best
        for step in (sign * step for step in steps for sign in (-1, 1)):
            while ((place := best + step) >= 0).all() and (place < sizes).all():
                if not clearly_less(errors_at(tuple(place)), errors_at(best)):
                    break
                best = tuple(place)
    return settings(best)
