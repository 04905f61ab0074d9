import itertools

import numpy as np
import pytest

from napari_coseg import Cancelled, InputError, Progress, TooLargeError, minimize_labels

ENGINES = ["numba", "pymaxflow"]
CONVEX = [
    ({"prior": "linear"}, lambda d: d),
    ({"prior": "quadratic"}, lambda d: d**2),
    ({"prior": "lp", "p": 1.5}, lambda d: d**1.5),
    ({"prior": "huber", "delta": 1.5}, lambda d: np.where(d < 1.5, d**2 / 2, 1.5 * d - 1.125)),
    ({"prior": np.cosh}, np.cosh),
    ({"prior": lambda d: max(d - 1, 0)}, lambda d: np.maximum(d - 1, 0)),
    ({"prior": [0, 0.1, 0.2, 2]}, lambda d: np.array([0, 0.1, 0.2, 2])[d]),
    ({"prior": np.subtract.outer(range(4), range(4)) ** 4}, lambda d: d**4),
]


def energies(labellings, costs, prior, weight, mask=None, spacing=None, edge_weights=None, **_):
    """The energy of each labelling, written out plainly."""
    shape = costs.shape[:-1]
    inside = np.ones(shape, bool) if mask is None else mask
    total = np.zeros(len(labellings))
    for p in map(tuple, np.argwhere(inside)):
        total += costs[p][labellings[:, *p]]
        for axis in range(len(shape)):
            q = tuple(np.add(p, np.arange(len(shape)) == axis))
            if q[axis] < shape[axis] and inside[q]:
                w = 1 if edge_weights is None else edge_weights[axis][p]
                w = w * weight / (1 if spacing is None else spacing[axis])
                total += w * prior(np.abs(labellings[:, *p] - labellings[:, *q]))
    return total


def optimum(costs, prior, weight, fixed=None, **terms):
    shape, count = costs.shape[:-1], costs.shape[-1]
    everything = np.indices((count,) * np.prod(shape)).reshape(np.prod(shape), -1).T
    everything = everything.reshape(-1, *shape)
    if fixed is not None:
        everything = everything[(everything[:, fixed >= 0] == fixed[fixed >= 0]).all(axis=1)]
    return energies(everything, costs, prior, weight, **terms).min()


def random_problem(seed, count=4, convex=False):
    rng = np.random.default_rng(seed)
    shape = [(2, 3), (2, 2, 2), (4, 2)][seed % 3] if count < 5 else (2, 2)
    costs = rng.normal(size=(*shape, count)) * 2
    if convex:
        costs = np.cumsum(np.sort(costs), axis=-1)
    terms = {"weight": rng.choice([0.1, 0.4, 1.5])}
    if seed % 2:
        extents = np.array(shape) - np.eye(len(shape), dtype=int)
        terms["edge_weights"] = [rng.random(extent) * 2 for extent in extents]
        terms["spacing"] = rng.uniform(0.5, 2, len(shape))
    if seed % 4 == 1:
        terms["mask"] = np.arange(costs[..., 0].size).reshape(shape) > 0
        costs[~terms["mask"]] = np.nan
    if seed % 5 > 2:
        terms["fixed"] = np.where(rng.random(shape) < 0.3, rng.integers(0, count, shape), -1)
    if seed % 5 == 2 and not convex:
        costs[..., 1:3][rng.random((*shape, 2)) < 0.3] = np.inf
    return costs, terms


def check_report(result, costs, prior, terms):
    inside = terms.get("mask", np.ones(costs.shape[:-1], bool))
    assert np.array_equal(result.labels >= 0, inside)
    if "fixed" in terms:
        pinned = inside & (terms["fixed"] >= 0)
        assert np.array_equal(result.labels[pinned], terms["fixed"][pinned])
    assert result.energy == pytest.approx(energies(result.labels[None], costs, prior, **terms)[0])


@pytest.mark.parametrize("convex_costs", [False, True])
@pytest.mark.parametrize(("named", "prior"), CONVEX)
def test_convex_priors_reach_the_optimum(named, prior, convex_costs):
    for seed in range(12):
        costs, terms = random_problem(seed, convex=convex_costs)
        best = optimum(costs, prior, **terms)
        for engine in ENGINES:
            result = minimize_labels(costs, engine=engine, **named, **terms)
            check_report(result, costs, prior, terms)
            assert result.exact
            assert result.energy == pytest.approx(best, abs=1e-6)
            assert result.method in (("bits", "steps") if convex_costs else ("layers",))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("prior", ["linear", "quadratic", "huber"])
@pytest.mark.parametrize("count", [2, 13, 32])
def test_small_methods_agree_with_the_layered_graph(engine, prior, count):
    target = np.random.default_rng(count).uniform(-2, count + 1, (9, 11, 1))
    costs = np.abs(np.arange(count) - target) ** 1.3
    small = minimize_labels(costs, prior, 0.7, engine=engine)
    assert small.method == ("bits" if prior == "linear" or count == 2 else "steps")
    layered = minimize_labels(costs, prior, 0.7, method="layers", engine=engine)
    assert small.energy == pytest.approx(layered.energy)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("named", "prior", "method", "factor"),
    [
        ({"prior": "potts"}, lambda d: d > 0, "expansion", 2),
        ({"prior": "truncated_linear", "delta": 2}, lambda d: np.minimum(d, 2), "expansion", 4),
        ({"prior": "lp", "p": 0.5}, np.sqrt, "expansion", 2 * 3**0.5),
        ({"prior": "truncated_quadratic"}, lambda d: np.minimum(d, 2) ** 2, "swap", None),
        ({"prior": "potts", "method": "swap"}, lambda d: d > 0, "swap", None),
    ],
)
def test_moves_end_where_no_move_helps(engine, named, prior, method, factor):
    for seed in range(10):
        costs, terms = random_problem(seed)
        result = minimize_labels(costs, engine=engine, **named, **terms)
        check_report(result, costs, prior, terms)
        assert (result.method, result.exact) == (method, False)
        assert result.factor == pytest.approx(factor)
        best = optimum(costs, prior, **terms)
        assert result.energy >= best - 1e-9
        if factor:
            floor = np.nansum(costs.min(axis=-1))
            assert result.energy - floor <= factor * (best - floor) + 1e-9
        x = np.maximum(result.labels, 0)
        subsets = np.array(list(itertools.product([False, True], repeat=x.size)))
        subsets = subsets.reshape(-1, *x.shape) & (terms.get("fixed", -1) < 0)
        if method == "expansion":
            moved = [np.where(subsets, a, x) for a in range(4)]
        else:
            pairs = itertools.combinations(range(4), 2)
            moved = [np.where(subsets & np.isin(x, ab), sum(ab) - x, x) for ab in pairs]
        assert energies(np.concatenate(moved), costs, prior, **terms).min() > result.energy - 1e-6


def test_potts_is_exact_for_two_labels_on_chains_and_without_edges():
    rng = np.random.default_rng(0)
    comb = np.array([[1, 1, 1], [1, 0, 1], [1, 0, 1]], bool)
    for shape, terms, method in [
        ((3, 3, 2), {"weight": 0.6}, "bits"),
        ((7, 4), {"weight": 0.6}, "forest"),
        ((1, 7, 4), {"weight": 0.6}, "forest"),
        ((3, 3, 3), {"weight": 0.6, "mask": comb}, "forest"),
        ((2, 3, 4), {"weight": 0}, "pixelwise"),
        ((2, 3, 1), {"weight": 1}, "pixelwise"),
    ]:
        costs = rng.normal(size=shape)
        result = minimize_labels(costs, "potts", **terms)
        assert (result.method, result.exact) == (method, True)
        assert result.energy == pytest.approx(optimum(costs, lambda d: d > 0, **terms))


@pytest.mark.parametrize("scale", [1e-30, 1e-6, 1e9, 1e100])
@pytest.mark.parametrize("prior", ["linear", "quadratic", "potts"])
def test_units_and_offsets_do_not_matter(scale, prior):
    costs = np.random.default_rng(1).normal(size=(8, 9, 5))
    scaled = minimize_labels((costs - 1000) * scale, prior, 0.3 * scale)
    assert np.array_equal(scaled.labels, minimize_labels(costs, prior, 0.3).labels)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, np.float32])
def test_any_dtype_and_memory_order(dtype):
    costs = np.random.default_rng(2).integers(0, 256, (7, 8, 5))
    given = np.asfortranarray(costs.astype(dtype))
    given.flags.writeable = False
    for prior in ["linear", "potts"]:
        expected = minimize_labels(costs.astype(float), prior, 30).energy
        assert minimize_labels(given, prior, 30).energy == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prior": "cubic"}, "no prior 'cubic'"),
        ({"prior": "lp"}, "exponent"),
        ({"prior": [0, 1]}, "4 labels"),
        ({"prior": [0, 1, np.inf, 3]}, "infinite"),
        ({"prior": [3, 2, 1, 0]}, "equal labels cost least"),
        ({"prior": "truncated_quadratic", "method": "expansion"}, "metric"),
        ({"prior": "potts", "method": "layers"}, "convex"),
        ({"method": "bits"}, "convex costs"),
        ({"method": "forest"}, "cycle"),
        ({"method": "annealing"}, "no method"),
        ({"engine": "other"}, "engine"),
        ({"weight": -1}, "weight"),
        ({"spacing": (1, 0)}, "spacing"),
        ({"edge_weights": [np.ones((3, 3)), 1]}, "3×3"),
        ({"edge_weights": [np.nan, 1]}, "finite"),
        ({"mask": np.zeros((3, 3))}, "empty"),
        ({"mask": np.ones((2, 3))}, "2×3"),
        ({"fixed": np.full((3, 3), 4)}, "0 to 3"),
        ({"costs": np.full((3, 3, 4), np.nan)}, "NaN"),
        ({"costs": np.full((3, 3, 4), np.inf)}, "forbid every label"),
        ({"costs": np.zeros(4)}, "axis for labels"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    costs = np.random.default_rng(0).normal(size=(3, 3, 4))
    with pytest.raises(InputError, match=message):
        minimize_labels(**{"costs": costs, **arguments})


@pytest.mark.parametrize(
    ("shape", "prior"), [((4000, 4000, 4000, 16), "linear"), ((64, 64, 4000), "quadratic")]
)
def test_what_cannot_fit_is_refused_with_a_remedy(shape, prior):
    costs = np.broadcast_to(np.arange(shape[-1], dtype=np.float32) % 2, shape)
    with pytest.raises(TooLargeError, match="fewer labels"):
        minimize_labels(costs, prior)


@pytest.mark.parametrize("prior", ["linear", "potts", "truncated_quadratic"])
def test_cancel(prior):
    progress = Progress(lambda fraction, message: progress.cancel())
    costs = np.random.default_rng(0).normal(size=(20, 20, 5))
    with pytest.raises(Cancelled):
        minimize_labels(costs, prior, progress=progress)


@pytest.mark.parametrize("weight", [0.002, 0.05, 1])
def test_long_jumps_get_their_edges(weight):
    costs = np.random.default_rng(3).normal(size=(2, 2, 14))
    result = minimize_labels(costs, "quadratic", weight)
    assert result.method == "layers"
    assert result.energy == pytest.approx(optimum(costs, np.square, weight))


def test_rounding_in_float32_does_not_hide_convexity():
    target = np.random.default_rng(0).uniform(0, 99, (6, 6, 1))
    costs = (0.37 * np.abs(np.arange(100) - target)).astype(np.float32)
    assert minimize_labels(costs).method == "bits"


@pytest.mark.parametrize("seed", range(10))
def test_tables_of_both_labels(seed):
    rng = np.random.default_rng(seed)
    costs, points = rng.normal(size=(5, 6, 4)), rng.random((4, 2))
    distances = np.linalg.norm(points[:, np.newaxis] - points, axis=-1)
    lopsided = rng.random((4, 4)) * (1 - np.eye(4))
    for table, method in [(distances, "expansion"), (lopsided, "swap")]:

        def energy(x, table=table):
            paid = table[x[:-1], x[1:]].sum() + table[x[:, :-1], x[:, 1:]].sum()
            return np.take_along_axis(costs, x[..., np.newaxis], -1).sum() + paid

        result = minimize_labels(costs, table)
        assert (result.method, result.exact) == (method, False)
        assert result.energy == pytest.approx(energy(result.labels))
        for pixel, label in itertools.product(np.ndindex(5, 6), range(4)):
            changed = result.labels.copy()
            changed[pixel] = label
            assert energy(changed) > result.energy - 1e-6


@pytest.mark.parametrize("convex", [False, True])
@pytest.mark.parametrize("prior", ["linear", "quadratic"])
def test_weights_of_very_different_sizes(prior, convex):
    for seed in range(10):
        costs, terms = random_problem(2 * seed + 1, convex=convex)
        rng = np.random.default_rng(seed)
        for weights in terms["edge_weights"]:
            weights *= rng.choice([0, 1e-6, 1, 1, 1e6], weights.shape)
        best = optimum(costs, abs if prior == "linear" else np.square, **terms)
        assert minimize_labels(costs, prior, **terms).energy == pytest.approx(best, abs=1e-4)
