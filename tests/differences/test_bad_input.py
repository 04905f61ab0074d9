import numpy as np
import pytest

from napari_coseg import Cancelled, InputError, Progress, TooLargeError, cosegment

IMAGE = np.random.default_rng(0).normal(100, 5, (40, 48))
VOLUME = np.random.default_rng(1).normal(100, 5, (6, 40, 48))
TASKS = ["differences", "change", "object"]


@pytest.mark.parametrize(
    ("second", "arguments", "message"),
    [
        (VOLUME, {}, r"image 1 is 2D \(40×48\) but image 2 is 3D"),
        (np.ones((40, 48)), {}, "image 2 is constant"),
        (IMAGE * np.nan, {}, "Every pixel of image 2 is NaN"),
        (IMAGE, {"masks": (np.zeros((40, 48)), None)}, "mask of image 1 is empty"),
        (IMAGE, {"masks": (None, np.ones((4, 4)))}, "mask of image 2.* is 4×4.*40×48"),
        (IMAGE, {"masks": np.ones((40, 48))}, "must be a pair"),
        (IMAGE, {"seeds": (np.full((40, 48), 255), None)}, "hold the value 255"),
        ([IMAGE, IMAGE], {}, "1 channels but image 2 has 2"),
        (IMAGE, {"features": (IMAGE, None)}, "1 feature images but image 2 has 0"),
        (IMAGE, {"task": "change", "references": [IMAGE]}, "two images only"),
        (IMAGE, {"task": "tumour"}, "task cannot be 'tumour'"),
        (IMAGE, {"smoothnes": 1}, "no option 'smoothnes'"),
    ],
)
def test_the_message_names_the_cause(second, arguments, message):
    with pytest.raises(InputError, match=message):
        cosegment(IMAGE, second, **arguments)


@pytest.mark.parametrize("task", TASKS)
def test_non_finite_pixels_are_left_out_and_counted(task):
    spoiled = IMAGE.copy()
    spoiled[5, :7], spoiled[20, 20] = np.nan, np.inf
    result = cosegment(spoiled, IMAGE, task)
    assert result.non_finite == (8, 0)
    assert "8 NaN or infinite pixels of image 1" in result.notes[0]
    assert not (result.foreground[0] | result.residual[0])[~np.isfinite(spoiled)].any()


@pytest.mark.parametrize("task", TASKS)
def test_any_small_input_gives_a_sound_result_or_a_clear_error(task):
    rng = np.random.default_rng(5)
    answered = 0
    for trial in range(40):
        shape = tuple(rng.choice([1, 2, 3, 9, 20], 2 + trial % 2))
        levels = rng.choice([2, 5, 1000])
        images = [rng.integers(0, levels, shape) * rng.choice([1e-10, 1, -3, 1e10]) for _ in "12"]
        mask = rng.random(shape) < rng.choice([0.05, 0.7]) if trial % 3 == 0 else None
        seeds = rng.choice(3, shape, p=[0.9, 0.05, 0.05]) if trial % 4 == 0 else None
        try:
            result = cosegment(*images, task, masks=(mask, None), seeds=(None, seeds))
        except InputError:
            continue
        answered += 1
        assert 0 <= result.lower_bound <= result.energy < np.inf
        for foreground, residual in zip(result.foreground, result.residual):
            assert foreground.shape == shape and not (foreground & residual).any()
        if seeds is not None:
            assert result.foreground[1][seeds == 1].all() and result.residual[1][seeds == 2].all()
    assert answered > 20


def test_what_cannot_fit_is_refused_before_it_is_copied():
    huge = np.broadcast_to(IMAGE[0, :1], (4000, 4000, 4000))
    with pytest.raises(TooLargeError, match=r"4000×4000×4000.*GB.*current slice"):
        cosegment(huge, huge)


def test_progress_rises_and_cancel_stops_the_run():
    fractions = []
    cosegment(IMAGE, IMAGE.T, progress=Progress(lambda fraction, _: fractions.append(fraction)))
    assert fractions == sorted(fractions) and fractions[-1] == 1
    progress = Progress(lambda fraction, _: fraction > 0.3 and progress.cancel())
    with pytest.raises(Cancelled):
        cosegment(IMAGE, IMAGE.T, progress=progress)
