"""Small logistic models of named features, whose weights the scripts in `benchmarks` fit."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

WEIGHTS = Path(__file__).with_name("weights")


class Model(NamedTuple):
    """log odds = W_n [1, max(0, ... W_1 [1, features])]: with one layer, logistic regression.

    Each of `layers` is a matrix W with a row for each unit, and the bias in its first column.
    """

    features: tuple[str, ...]
    layers: tuple[np.ndarray, ...]

    @staticmethod
    @functools.cache
    def named(name: str) -> Model:
        stored = json.loads((WEIGHTS / f"{name}.json").read_text())
        layers = (np.array(layer, np.float32) for layer in stored["layers"])
        return Model(tuple(stored["features"]), tuple(layers))

    def log_odds(self, features: Mapping[str, np.ndarray | float]) -> np.ndarray:
        """In the shape to which the features broadcast."""
        columns = np.broadcast_arrays(*(features[name] for name in self.features))
        units = np.array(columns, np.float32).reshape(len(columns), -1)
        for number, layer in enumerate(self.layers):
            units = layer[:, 1:] @ (np.maximum(units, 0, out=units) if number else units)
            units += layer[:, :1]
        return units.reshape(columns[0].shape)
