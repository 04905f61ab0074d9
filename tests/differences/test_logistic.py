import numpy as np
import pytest

from benchmarks import fit
from napari_coseg.image import logistic


def test_a_fitted_model_gives_back_the_true_log_odds_after_storing(tmp_path, monkeypatch):
    pytest.importorskip("sklearn")
    rng = np.random.default_rng(0)
    features = {"a": rng.normal(50, 10, 20_000), "b": rng.random(20_000), "constant": 3.0}
    odds = 0.2 * (features["a"] - 50) - 2 * features["b"]
    model = fit.fit([fit.Examples(features, rng.logistic(size=odds.size) < odds)], steps=500)
    for module in fit, logistic:
        monkeypatch.setattr(module, "WEIGHTS", tmp_path)
    fit.store("test", model)
    assert abs(logistic.Model.named("test").log_odds(features) - odds).mean() < 0.1


def test_hidden_units_are_rectified():
    layers = np.array([[0, 1], [0, -1]], np.float32), np.array([[-1, 1, 1]], np.float32)
    x = np.arange(-3, 3).reshape(2, 3)
    assert np.array_equal(logistic.Model(("x",), layers).log_odds({"x": x}), abs(x) - 1)
