import huggingface_hub
import numpy as np
import pytest
from objects.tiny_model import HEADS, PATCH, SIDE, WIDTH, tiny_model
from scipy import ndimage, special

from benchmarks.common import dice
from napari_coseg import Cancelled, InputError, Progress, cell_pair, cosegment
from napari_coseg.image import tokens
from napari_coseg.image.tokens_encoder import MODEL, load_encoder

MEAN, DEVIATION = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 3, 1, 1))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def hub(monkeypatch):
    """Replaces the download, of which nothing is cached."""
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    return lambda download: monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)


def offline(*_, **__):
    raise ConnectionError


def test_the_forward_pass_is_that_of_the_textbook(folder):
    encoder = load_encoder(folder, Progress())
    w, rgb = encoder.weights, np.random.default_rng(1).random((3, PATCH * SIDE, PATCH * SIDE))

    def linear(x, name):
        return (
            np.tensordot(x, w[name + ".weight"].T, w[name + ".weight"].ndim - 1) + w[name + ".bias"]
        )

    def norm(x, name):
        x = (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + 1e-6)
        return x * w[name + ".weight"] + w[name + ".bias"]

    pixels, starts = (rgb - MEAN) / DEVIATION, range(0, PATCH * SIDE, PATCH)
    patches = np.array([pixels[:, y : y + PATCH, x : x + PATCH].T for y in starts for x in starts])
    x = linear(patches, "embeddings.patch_embeddings.projection")
    x = np.vstack([w["embeddings.cls_token"][0], x]) + w["embeddings.position_embeddings"][0]
    for block in ("encoder.layer.0.", "encoder.layer.1."):
        q, k, v = (
            linear(norm(x, block + "norm1"), f"{block}attention.attention.{part}").reshape(
                len(x), HEADS, -1
            )
            for part in ("query", "key", "value")
        )
        odds = special.softmax(np.einsum("ihd,jhd->hij", q, k) / np.sqrt(WIDTH / HEADS), axis=2)
        mixed = np.einsum("hij,jhd->ihd", odds, v).reshape(x.shape)
        x = x + linear(mixed, block + "attention.output.dense") * w[block + "layer_scale1.lambda1"]
        hidden = linear(norm(x, block + "norm2"), block + "mlp.fc1")
        x = (
            x
            + linear(hidden * special.ndtr(hidden), block + "mlp.fc2")
            * w[block + "layer_scale2.lambda1"]
        )
    found = encoder.encode(rgb.astype(np.float32), Progress())
    assert found.reshape(-1, WIDTH) == pytest.approx(norm(x, "layernorm")[1:], abs=3e-3)


@pytest.mark.parametrize("real", [False, True])
def test_the_tokens_are_those_of_transformers(folder, real):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    encoder = load_encoder("" if real else folder, Progress())
    rgb = np.random.default_rng(2).random((3, 9 * encoder.patch, 13 * encoder.patch), np.float32)
    model = transformers.Dinov2Model.from_pretrained(MODEL if real else folder).eval()
    with torch.no_grad():
        pixels = torch.tensor((rgb - MEAN) / DEVIATION, dtype=torch.float32)
        expected = model(pixels[None]).last_hidden_state[0, 1:].numpy()
    found = encoder.encode(rgb, Progress()).reshape(expected.shape)
    assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected)


def test_windows_put_each_token_in_its_place(folder):
    marked = ndimage.zoom(
        np.random.default_rng(0).random((2, 4, 15)) < 0.5,
        (1, 56, 56),
        order=0,
        grid_mode=True,
        mode="nearest",
    )
    grid = tokens.token_grid(marked[np.newaxis].astype(np.float32), 8, folder, Progress())
    assert grid.shape == (2, 28, 105, WIDTH)
    inside = marked[:, 4::8, 4::8]
    bright, dark = grid[inside].mean(axis=0, dtype=float), grid[~inside].mean(axis=0, dtype=float)
    patches = (grid - (bright + dark) / 2) @ (bright - dark)
    assert dice(tokens.at_pixels(patches, marked.shape) > 0, marked) > 0.98
    box = slice(1, 2), slice(30, 90), slice(500, 800)
    whole = tokens.at_pixels(patches, marked.shape)
    assert tokens.at_pixels(patches, marked.shape, box) == pytest.approx(whole[box], abs=1e-4)


@pytest.mark.parametrize("shape", [(160, 160), (6, 120, 120)])
def test_both_tasks_run_on_learned_features(folder, shape):
    cells, learned = cell_pair(shape), {"compare_by": "learned", "model_folder": folder}
    result = cosegment(
        cells.control, cells.treated, "object", seeds=(cells.strokes, None), **learned
    )
    assert dice(result.foreground[1], cells.nuclei[1]) > 0.9
    score = cosegment(cells.treated, cells.control, **learned).score[0]
    assert score[cells.arrested].mean() > score[cells.nuclei[1] & ~cells.arrested].mean() + 1


def test_only_learned_features_need_the_hub_and_say_so_when_offline(hub):
    hub(offline)
    cells = cell_pair((80, 80), seed=7)
    assert cosegment(cells.control, cells.treated, "object").foreground[1].any()
    with pytest.raises(InputError, match=r"dinov2-small.*could not be downloaded.*model folder"):
        cosegment(cells.treated, cells.control, compare_by="learned")


def test_a_download_reports_progress_and_can_be_cancelled(hub, folder):
    def download(_, name, tqdm_class, revision, token):
        assert len(revision) == 40 and token is False
        with tqdm_class(total=88e6, initial=0, desc=name) as bar:
            bar.update(44e6)
        return f"{folder}/{name}"

    hub(download)
    reports = []
    assert load_encoder("", Progress(lambda *report: reports.append(report))).width == WIDTH
    assert (0.5, f"Downloading {MODEL}: 44 MB") in reports
    progress = Progress(lambda fraction, _: fraction == 0 and progress.cancel())
    with pytest.raises(Cancelled):
        load_encoder("", progress)


def test_a_wrong_model_folder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"has no config\.json or model\.safetensors"):
        load_encoder(str(tmp_path), Progress())
    tiny_model(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="readable DINOv2"):
        load_encoder(str(tmp_path), Progress())
