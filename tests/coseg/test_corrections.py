import numpy as np
import pytest
from file_samples import result_of

from napari_coseg import (
    Corrections,
    CosegOptions,
    InputError,
    brain_phantom_pair,
    cosegment,
    with_edits,
)


def random_result(rng, task):
    images = rng.random((2, 9, 8))
    masks = tuple(images > 0.1)
    return result_of(
        *images,
        masks=masks,
        foreground=tuple(mask & (image <= 0.5) for mask, image in zip(masks, images)),
        options=CosegOptions(task=task),
    )


def same(one, other):
    names = "foreground", "residual", "masks"
    return all(np.array_equal(getattr(one, name), getattr(other, name)) for name in names)


@pytest.mark.parametrize("task", ["differences", "object"])
def test_any_edit_applied_twice_is_applied_once_and_can_be_reverted(task):
    rng = np.random.default_rng(0)
    for _ in range(100):
        automatic = result = random_result(rng, task)
        for _ in range(3):
            kinds = rng.choice(["foreground", "residual", "findings"], rng.integers(1, 4), False)
            edits = {
                kind: (getattr(result, kind)[0] ^ (rng.random((9, 8)) < 0.2), None)
                for kind in kinds
            }
            result = with_edits(result, **edits)
            assert same(with_edits(result, **edits), result)
            assert not (result.foreground[0] & result.residual[0]).any()
            assert np.array_equal(result.foreground[0] | result.residual[0], result.masks[0])
            if len(edits) == 1 or "findings" in edits:
                kind = "findings" if "findings" in edits else kinds[0]
                assert np.array_equal(getattr(result, kind)[0], edits[kind][0])
            assert result.automatic is automatic and result.corrections[1] is None
            assert same(automatic.corrected(result.corrections), result)
        assert result.corrected(None) is automatic


def test_a_rejection_outlives_a_run_that_did_not_find_the_region():
    region, nothing = np.array([True, False]), np.zeros(2, bool)
    rejected = Corrections.between(region, nothing)
    later = Corrections.between(nothing, np.array([False, True]), rejected)
    assert later.apply(region).tolist() == [False, True]


def test_another_run_keeps_the_corrections():
    patient, healthy, lesion = brain_phantom_pair((54, 64, 48))
    first = cosegment(patient, healthy)
    wanted = np.zeros_like(lesion)
    wanted[25:28, 30:33, 22:25] = True
    edited = with_edits(first, residual=(wanted, None))
    again = cosegment(**edited.case.arguments)
    assert again.edited and np.array_equal(again.residual[0], wanted)
    assert np.array_equal(again.automatic.residual[0], first.residual[0])
    with pytest.raises(InputError, match="corrections of image 1"):
        cosegment(patient, healthy, corrections=(wanted, None))
