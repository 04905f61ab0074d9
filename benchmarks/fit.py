"""Fitting the package's logistic models. Each `fit_*` script gathers the examples for some."""

import json
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.common import print_table
from napari_coseg.image.logistic import WEIGHTS, Model


class Examples(NamedTuple):
    """Some pixels of one image. `truth` is boolean; a feature or the weights may be one number."""

    features: Mapping[str, np.ndarray | float]
    truth: np.ndarray
    weights: np.ndarray | float = 1.0


def fit(
    examples: Sequence[Examples], hidden: Sequence[int] = (), decay=1e-4, steps=2000, seed=0
) -> Model:
    """Minimise the weighted log loss plus `decay` / 2 times the squared weights, by Adam.

    `hidden` lists the sizes of any hidden layers. Features are standardised for the fit only.
    """
    from sklearn.neural_network import MLPClassifier

    def column(values):
        parts = (np.broadcast_to(v, e.truth.shape).ravel() for v, e in zip(values, examples))
        return np.concatenate(list(parts), dtype=np.float32)

    names = tuple(examples[0].features)
    x = np.stack([column(e.features[name] for e in examples) for name in names], axis=1)
    y, weights = column(e.truth for e in examples) > 0.5, column(e.weights for e in examples)
    mean, spread = x.mean(axis=0), x.std(axis=0)
    spread[spread < 1e-4] = np.inf
    # Half of each weight goes into the chance of being drawn, which steadies the gradient.
    chances = np.sqrt(weights, dtype=float) / np.sqrt(weights, dtype=float).sum()
    x, weights = (x - mean) / spread, chances / (chances @ chances)
    rng, batch = np.random.default_rng(seed), 512
    network = MLPClassifier(
        tuple(hidden), alpha=decay * batch, batch_size=batch, max_iter=1, shuffle=False,
        warm_start=True, random_state=seed,
    )  # fmt: skip
    for rate, share in (0.02, 0.4), (0.006, 0.35), (0.001, 0.25):
        drawn = rng.choice(len(x), int(share * steps) * batch, p=chances)
        with warnings.catch_warnings(action="ignore"):  # one pass never counts as converged
            network.set_params(learning_rate_init=rate).fit(x[drawn], y[drawn], weights[drawn])
    layers = [np.column_stack([b, w.T]) for w, b in zip(network.coefs_, network.intercepts_)]
    layers[0][:, 1:] /= spread
    layers[0][:, 0] -= layers[0][:, 1:] @ mean
    return Model(names, tuple(layer.astype(np.float32) for layer in layers))


def store(name: str, model: Model) -> None:
    """Write the model into the package, a unit to a line."""
    rows = [
        ",\n".join(json.dumps([float(f"{w:.5g}") for w in unit]) for unit in layer)
        for layer in model.layers
    ]
    layers = ",\n".join(f"[\n{each}\n]" for each in rows)
    text = f'{{"features": {json.dumps(model.features)},\n"layers": [{layers}]}}\n'
    (WEIGHTS / f"{name}.json").write_text(text)
    Model.named.cache_clear()


def fit_leaving_out(sets: Mapping[str, Sequence[Examples]], **settings) -> dict[str | None, Model]:
    """For each set, the model of all the others; and under None, that of all."""
    return {
        left_out: fit([e for name in sets if name != left_out for e in sets[name]], **settings)
        for left_out in (None, *(sets if len(sets) > 1 else ()))
    }


def fit_and_report(name: str, sets: Mapping[str, Sequence[Examples]], **settings) -> None:
    """Store the model of all sets, and print its weighted log loss beside the left-out one."""

    def loss(model, examples):
        weights = [np.broadcast_to(e.weights, e.truth.shape).ravel() for e in examples]
        margins = [(model.log_odds(e.features) * np.where(e.truth, 1, -1)) for e in examples]
        losses = np.logaddexp(0, -np.concatenate(margins, axis=None))
        return float(np.average(losses, weights=np.concatenate(weights)))

    models = fit_leaving_out(sets, **settings)
    store(name, models[None])
    rows = ((key, loss(models[None], sets[key]), loss(models[key], sets[key])) for key in sets)
    print_table(f"{name}: log loss", ["set", "in sample", "left out"], rows)
