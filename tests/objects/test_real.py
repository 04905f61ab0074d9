import pytest

from benchmarks import objects


@pytest.mark.parametrize("name", ["stone", "banana"])
def test_the_papers_pairs(data, name):
    (pair,) = objects.pairs_of(name)
    assert max(photo.wrong(found) for photo, found in zip(pair, objects.segment(pair))) <= 0.5


@pytest.mark.parametrize(
    ("stroked", "score", "limit"),
    [(2, objects.wrong_on_both, 3.5), (1, objects.wrong_on_second, 6)],
)
def test_icoseg(data, stroked, score, limit):
    pairs = objects.pairs_of("icoseg")
    assert objects.scored(pairs, lambda pair: objects.segment(pair, stroked), score)[0] <= limit


def test_nuclei(data):
    pairs = objects.pairs_of("dsb2018")
    found, _ = objects.scored(pairs, lambda pair: objects.segment(pair, 1), objects.dice_on_second)
    assert found >= 0.88
