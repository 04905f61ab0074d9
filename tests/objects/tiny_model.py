"""A DINOv2 of random weights, small enough for tests that download nothing."""

import json

import numpy as np
from safetensors.numpy import save_file

WIDTH, HEADS, PATCH, SIDE = 16, 2, 2, 5


def tiny_model(folder):
    rng = np.random.default_rng(0)
    layers = {"embeddings.patch_embeddings.projection": (WIDTH, 3, PATCH, PATCH)}
    weights = {
        "embeddings.cls_token": rng.normal(0, 0.1, (1, 1, WIDTH)),
        "embeddings.mask_token": np.zeros((1, WIDTH)),
        "embeddings.position_embeddings": rng.normal(0, 0.1, (1, 1 + SIDE**2, WIDTH)),
    }
    norms = ["layernorm"]
    for block in ("encoder.layer.0.", "encoder.layer.1."):
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}attention.{part}"] = WIDTH, WIDTH
        layers |= {block + "mlp.fc1": (4 * WIDTH, WIDTH), block + "mlp.fc2": (WIDTH, 4 * WIDTH)}
        for number in "12":
            weights[f"{block}layer_scale{number}.lambda1"] = rng.uniform(0.2, 0.5, WIDTH)
            norms.append(f"{block}norm{number}")
    for name, shape in {**layers, **dict.fromkeys(norms, (WIDTH,))}.items():
        weights[name + ".weight"] = rng.normal(name in norms, 0.25, shape)
        weights[name + ".bias"] = rng.normal(0, 0.1, shape[0])
    save_file({k: v.astype(np.float32) for k, v in weights.items()}, folder / "model.safetensors")
    config = {"model_type": "dinov2", "hidden_size": WIDTH, "num_hidden_layers": 2}
    config |= {"num_attention_heads": HEADS, "patch_size": PATCH, "image_size": PATCH * SIDE}
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)
