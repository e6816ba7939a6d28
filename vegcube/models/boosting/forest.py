"""XGBoost's trees as plain arrays, from which a kernel predicts several times faster."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vegcube.models.kernels.forest import add_trees

MOST_CLASSES = 255  # A bin is a byte.


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees in a row, each tree's from its root to the next.

    A feature is a column in `sources` with a row of `edges`; a column with more edges than a byte
    can count makes several. A value's bin is the number of edges that it has reached, and a class's
    is its code. A node sends a row to its child in `lefts`, or to the node after that if the bin
    lies in one of its `runs`, which are pairs of a lowest and a highest bin and start at its place
    in `first_runs`. A leaf has no child and no runs, but a value.
    """

    sources: NDArray[np.int32]
    edges: NDArray[np.float32]
    roots: NDArray[np.int32]
    features: NDArray[np.int32]
    lefts: NDArray[np.int32]
    first_runs: NDArray[np.int32]
    runs: NDArray[np.uint8]
    values: NDArray[np.float32]
    offset: float = 0

    @classmethod
    def of(cls, booster: Any) -> "Forest":
        """From an `xgboost.Booster` with one output."""
        learner = json.loads(booster.save_raw("json"))["learner"]
        trees = learner["gradient_booster"]["model"]["trees"]

        def joined(key: str, dtype: type = np.int32) -> NDArray:
            return np.concatenate([tree[key] for tree in trees]).astype(dtype)

        features, lefts = joined("split_indices"), joined("left_children")
        values, by_class = joined("split_conditions", np.float32), joined("split_type", bool)
        classes, lowest = joined("categories"), np.zeros_like(lefts)
        columns, sources, edges = features.copy(), list[int](), []
        for column in range(booster.num_features()):
            splits = (columns == column) & (lefts > 0)
            if by_class[splits].any():  # Up to one past the classes named, for all the others.
                found = np.arange(1, min(classes.max() + 1, MOST_CLASSES) + 1)
                features[splits] = len(sources)
            else:
                found, places = np.unique(values[splits], return_inverse=True)
                features[splits] = len(sources) + places // MOST_CLASSES
                lowest[splits] = places % MOST_CLASSES + 1
            padded = np.append(found, np.full(-len(found) % MOST_CLASSES, np.nan))
            edges.append(padded.astype(np.float32).reshape(-1, MOST_CLASSES))
            sources += [column] * len(edges[-1])

        # A split by number has one run, up to the last bin; a split by class may have several.
        owners, runs = _runs(classes, joined("categories_sizes"))
        by_number = np.flatnonzero(lowest)
        owners = np.concatenate([np.flatnonzero(by_class)[owners], by_number])
        runs = np.vstack(
            [runs, np.column_stack(np.broadcast_arrays(lowest[by_number], MOST_CLASSES))]
        )
        runs = runs[owners.argsort()].astype(np.uint8)
        first_runs = np.sort(owners).searchsorted(np.arange(len(lefts) + 1)).astype(np.int32)
        roots = np.cumsum([0, *(len(tree["left_children"]) for tree in trees)], dtype=np.int32)
        nodes = roots, features, lefts, first_runs, runs, values
        arrays = np.array(sources, np.int32), np.vstack(edges), *nodes
        row = np.zeros((1, booster.num_features()), np.float32)
        margin = booster.inplace_predict(row, predict_type="margin")
        return cls(*arrays, float((margin - cls(*arrays)(row))[0]))

    def __call__(self, table: NDArray[np.float32]) -> NDArray[np.float32]:
        """XGBoost's margin for a table without NaN, which is best laid out column by column."""
        out = np.full(len(table), self.offset, np.float32)
        nodes = self.roots, self.features, self.lefts, self.first_runs, self.runs, self.values
        add_trees(np.ascontiguousarray(table.T, np.float32), self.sources, self.edges, *nodes, out)
        return out


def _runs(classes: NDArray, sizes: NDArray) -> tuple[NDArray, NDArray]:
    """The runs of consecutive classes in sets of these sizes: each one's set, and its ends.

    >>> [part.tolist() for part in _runs(np.array([1, 2, 5, 0]), np.array([3, 1]))]
    [[0, 0, 1], [[1, 2], [5, 5], [0, 0]]]
    """
    members = np.zeros((len(sizes), MOST_CLASSES + 1), bool)
    members[np.arange(len(sizes)).repeat(sizes), classes] = True
    sets, changes = np.diff(members, prepend=False, append=False).nonzero()
    return sets[::2], changes.reshape(-1, 2) - (0, 1)
