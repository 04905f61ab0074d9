"""BLAS keeps to one thread while ours run, and is then as the user had it."""

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

from napari_coseg import Progress
from napari_coseg._base import blas


@pytest.fixture
def threads():
    np.dot(np.eye(2), np.eye(2))
    libraries = ThreadpoolController().select(user_api="blas")
    if not libraries.info():
        pytest.skip("this BLAS has no control of its threads")
    blas._libraries.cache_clear()
    with libraries.limit(limits=2):
        yield lambda: {each["num_threads"] for each in libraries.info()}


def test_work_side_by_side_has_one_thread_each_and_a_failure_lifts_the_limit(threads):
    assert Progress().in_threads(lambda _: threads(), range(2)) == [{1}, {1}]
    with pytest.raises(ZeroDivisionError):
        Progress().in_threads(lambda n: 1 / n, range(2))
    assert threads() == {2}


def test_the_limit_lasts_until_the_last_of_overlapping_runs_ends(threads):
    first, second = blas.one_blas_thread(), blas.one_blas_thread()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert threads() == {1}
    assert threads() == {2}
