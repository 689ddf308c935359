"""Jobs that differ from the three in jobs/, to show whether a gain is general."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from job import Json, load_job, read_source

JOBS = Path(__file__).with_name("jobs")
ROUNDS = 6


def dense(*widths: int) -> list[Json]:
    hidden = [{"type": "dense", "units": units, "activation": "relu"} for units in widths[:-1]]
    return [*hidden, {"type": "dense", "units": widths[-1]}]


def pooled(filters: int, size: int) -> list[Json]:
    convolution = {"type": "conv2d", "filters": filters, "kernel_size": size, "activation": "relu"}
    return [convolution, {"type": "max_pooling2d", "pool_size": 2}]


def embedding(words: int, width: int) -> Json:
    return {"type": "embedding", "input_dim": words, "output_dim": width}


def sgd(rate: float, **options: float) -> Json:
    return {"name": "sgd", "learning_rate": rate, **options}


@dataclass
class Variant:
    """By default, the 2nn job with ten clients who all take part."""

    about: str
    layers: list[Json] = field(default_factory=lambda: dense(200, 200, 10))
    input: tuple[int, ...] = (784,)
    batch: int = 10
    optimizer: Json = field(default_factory=lambda: sgd(0.05))
    clients: tuple[int, ...] = (600,) * 10  # examples of each


FLATTEN = {"type": "flatten"}
VARIANTS = {
    "narrow": Variant("784-77-33-10, batch 17", dense(77, 33, 10), batch=17),
    "wide": Variant("784-1024-512-10, batch 20", dense(1024, 512, 10), batch=20),
    "batch-1": Variant("2nn, batch 1", batch=1, optimizer=sgd(0.005), clients=(100,) * 10),
    "batch-32": Variant("2nn, batch 32", batch=32),
    "batch-128": Variant("2nn, batch 128", batch=128, clients=(1280,) * 10),
    "momentum": Variant("2nn, momentum", optimizer=sgd(0.01, momentum=0.9)),
    "adam": Variant("2nn, Adam", optimizer={"name": "adam", "learning_rate": 0.001}),
    "uneven": Variant(
        "2nn, 60 clients of 1 to 3,000",
        clients=tuple(max(int(3000 / (i * 37 % 60 + 1) ** 2), 1 + i % 13) for i in range(60)),
    ),
    "niid": Variant(
        "NIID-Bench's network, batch 64",
        [*pooled(6, 5), *pooled(16, 5), FLATTEN, *dense(120, 84, 10)],
        (28, 28, 1),
        64,
        sgd(0.01, momentum=0.9),
        (1200,) * 10,
    ),
    "cnn-3x3": Variant(
        "3×3 convolutions of 32 and 64, batch 32",
        [*pooled(32, 3), *pooled(64, 3), FLATTEN, *dense(128, 10)],
        (28, 28, 1),
        32,
        clients=(256,) * 10,
    ),
    "lstm": Variant(
        "LSTM of 128 over 40 characters, batch 16",
        [embedding(90, 8), {"type": "lstm", "units": 128}, *dense(10)],
        (40,),
        16,
        sgd(0.5),
        (160,) * 10,
    ),
    "embedding": Variant(
        "10,000 words by 96, 20 a row, batch 16",
        [embedding(10000, 96), {"type": "global_average_pooling1d"}, *dense(64, 10)],
        (20,),
        16,
        sgd(0.5),
    ),
}


def examples(variant: Variant) -> tuple[np.ndarray, np.ndarray]:
    """Fashion-MNIST; or random words, each of which hints at the label."""
    count, words = sum(variant.clients), variant.layers[0].get("input_dim")
    if words is None:
        images = read_source(load_job(JOBS / "2nn.json")["data"]["train"])
        return images.x[:count], images.y[:count]
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=count)
    x = rng.zipf(1.3, (count, *variant.input)) * 10 + y[:, None]
    return (x % words).astype(np.int32), y


def write_job(name: str, folder: Path) -> Path:
    """Writes a variant's job and its data."""
    variant = VARIANTS[name]
    x, y = examples(variant)
    client = np.repeat(np.arange(len(variant.clients)), variant.clients)
    np.savez(folder / f"{name}.npz", x=x, y=y, client=client)
    scale: Json = {"divide_by": 255} if x.dtype == np.uint8 else {}
    job = {
        "rounds": ROUNDS,
        "data": {"train": {"format": "npz", "path": f"{name}.npz"}, **scale},
        "model": {
            "input": variant.input,
            "layers": variant.layers,
            "loss": "sparse_categorical_crossentropy",
        },
        "client": {"optimizer": variant.optimizer, "batch_size": variant.batch},
        "evaluate_every": 0,
    }
    path = folder / f"{name}.json"
    path.write_text(json.dumps(job, indent=2))
    return path
