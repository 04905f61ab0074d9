"""One model of many pictures: its examples, its file, and the ways of running it."""

import io
import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from objects.scenes import nuclei, red_discs, textured

from benchmarks.common import dice
from napari_coseg import InputError, Scan, Session, cosegment, fit_classes, fit_object, load_model

ROUGH = [textured(seed) for seed in range(3)]


def fitted(*scenes):
    model = fit_object(scenes[0].image, scenes[0].strokes, channel_axis=-1)
    for scene in scenes[1:]:
        model = model.with_example(scene.image, scene.strokes)
    return model


def with_two_kinds(seed):
    """Red and blue discs on green. Only the red ones are wanted."""
    discs = nuclei(seed, 1, 0)
    red = discs.truth & (np.arange(160) // 40 % 2 == 1)
    image = np.random.default_rng(seed).normal((20, 90, 20), 3, (160, 160, 3))
    image[discs.truth], image[red] = image[discs.truth] + (90, 0, 120), image[red] + (110, 0, 20)
    return discs._replace(image=image.astype(np.uint8), truth=red), discs.truth & ~red


def test_a_later_example_corrects_the_model_until_it_is_removed():
    (first, _), (second, blue), (third, _) = map(with_two_kinds, range(3))
    model = fitted(first)
    corrected = model.with_example(second.image, 2 * (blue | (second.strokes == 2)))
    assert dice(model.apply(third.image), third.truth) < 0.8
    assert dice(corrected.apply(third.image), third.truth) > 0.93
    assert np.array_equal(corrected.without_example(1).apply(third.image), model.apply(third.image))
    with pytest.raises(InputError, match="mark no object"):
        corrected.without_example(0)


def test_painting_a_picture_again_replaces_its_strokes_and_they_hold():
    strokes = ROUGH[0].strokes.copy()
    strokes[0, 0] = 1
    model = fitted(*ROUGH[:2]).with_example(ROUGH[0].image.copy(), strokes)
    assert len(model.examples) == 2 and np.array_equal(model.examples[0].strokes, strokes)
    assert model.apply(ROUGH[0].image)[0, 0]


@pytest.mark.parametrize("pair", [ROUGH[:2], red_discs(), (nuclei(0, 40, 10), nuclei(1, 90, 5))])
def test_every_way_of_running_gives_one_answer(pair, tmp_path):
    first, second = pair
    model = fitted(first)
    expected = model.apply(second.image)
    paired = cosegment(first.image, second.image, "object", None, (first.strokes, None), None, -1)
    for found in (
        load_model(model.save(tmp_path / "a.coseg")).apply(second.image),
        cosegment(second.image, model=model).foreground[0],
        Session(first.image, second.image, model=model).run().foreground[1],
        model.objects(second.image) > 0,
        paired.foreground[1],
    ):
        assert np.array_equal(found, expected)


def test_a_higher_threshold_marks_less():
    model = fitted(ROUGH[0])
    prediction = model.predict(ROUGH[1].image)
    low, usual, high = (prediction.mask(each) for each in (0.2, 0.5, 0.8))
    assert low.sum() > usual.sum() > high.sum() and not (high & ~low).any()
    assert np.array_equal(high, cosegment(ROUGH[1].image, model=model, threshold=0.8).foreground[0])
    assert dice(prediction.probability > 0.5, usual) > 0.9


def test_the_file_is_json_and_arrays_without_names(tmp_path):
    named = Scan(ROUGH[0].image[..., 0], name="Jane Roe")
    path = fit_object(named, ROUGH[0].strokes, smoothness=2).save(tmp_path / "a.coseg")
    with zipfile.ZipFile(path) as archive:
        assert {Path(name).suffix for name in archive.namelist()} == {".json", ".npy"}
        assert b"Jane" not in archive.read("model.json")
    loaded = load_model(path)
    assert loaded.options.smoothness == 2 and loaded.to_bytes() == path.read_bytes()
    assert len(loaded.with_example(ROUGH[1].image, ROUGH[1].strokes).examples) == 2
    with pytest.raises(InputError, match="already"):
        loaded.save(path)


def test_damaged_and_newer_files_are_named(tmp_path):
    with pytest.raises(InputError, match="cannot be read as a model"):
        load_model(fitted(ROUGH[0]).to_bytes()[:-99])
    with zipfile.ZipFile(newer := io.BytesIO(), "w") as archive:
        archive.writestr("model.json", json.dumps({"version": 2}))
    with pytest.raises(InputError, match="newer"):
        load_model(newer.getvalue())


def test_a_pickle_of_anything_else_is_not_run(tmp_path):
    class Other:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(InputError, match="no part of a model"):
        load_model(pickle.dumps(Other()))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("name", "scene"),
    [("nuclei", nuclei(1, 100, 60)), ("texture", ROUGH[1]), ("disc", red_discs(0)[1])],
)
def test_pickles_of_the_last_release_find_what_they_did(name, scene):
    with zipfile.ZipFile(Path(__file__).with_name("version_0_2_0.zip")) as archive:
        model, bits = load_model(archive.read(f"{name}.pickle")), archive.read(f"{name}.bits")
    expected = np.unpackbits(np.frombuffer(bits, np.uint8)).reshape(scene.truth.shape) > 0
    assert dice(load_model(model.to_bytes()).apply(scene.image), expected) > 0.95


def test_labels_mean_the_same_whatever_their_value():
    image, strokes, truth = nuclei(0, 40, 10)
    for marked, background in ((strokes == 1, 0), (truth, 2)):
        for value in (1, 255):
            model = fit_object(image[..., 0], marked * np.uint8(value))
            assert np.array_equal(model.examples[0].strokes, np.where(marked, 1, background))
    with pytest.raises(InputError, match="values 128, 255"):
        fit_object(image[..., 0], np.array([0, 128, 255])[strokes])


def section(seed, glass):
    """Rough tumour and smooth stroma of one colour, and so many columns of glass."""
    image, strokes, truth = textured(seed)
    classes, image = np.where(truth, 1, 2), 120 + 20 * image[..., 0]
    image[:, :glass] = np.random.default_rng(seed).normal(240, 1, (192, glass))
    classes[:, :glass] = 3
    strokes[:, :glass], strokes[20:170, glass // 2] = 0, 3
    return image, strokes, classes


def test_named_classes_come_in_any_proportions():
    image, strokes, _ = section(0, 20)
    model = fit_classes(image, strokes, ["tumour", "stroma", "glass"])
    other, _, classes = section(1, 120)
    found = load_model(model.to_bytes()).apply(other)
    assert np.mean(found == classes) > 0.9 and np.mean(model.apply(other * 257) == found) > 0.97
    assert np.array_equal(cosegment(other, model=model).classes[0], found)
    with pytest.raises(InputError, match="there are 2 classes"):
        fit_classes(image, strokes, ["a", "b"])


def test_a_class_may_be_painted_on_a_later_example():
    (image, strokes, _), (other, more, classes) = section(0, 20), section(1, 60)
    model = fit_classes(image, strokes * (strokes < 3), ["tumour", "stroma", "glass"])
    assert 3 not in model.apply(other)
    assert dice(model.with_example(other, more * (more == 3)).apply(other) == 3, classes == 3) > 0.9
