"""A base for tests of jobs whose data is an npz file."""

import json

import numpy as np

from support import CommandTest, read_safetensors, strict_json, write_safetensors


def layer(kind, **options):
    return {"type": kind, **options}


class JobTest(CommandTest):
    """Starts with one client, which takes one step of SGD at a rate of 1 on all its examples."""

    def setUp(self):
        super().setUp()
        self.rng = np.random.default_rng(11)
        source = {"format": "npz", "path": "data.npz"}
        self.job = {
            "rounds": 1,
            "data": {"train": source, "test": source,
                     "partition": {"kind": "contiguous", "clients": 1}},
            "model": {"input": [4], "layers": [layer("dense", units=3)],
                      "loss": "sparse_categorical_crossentropy"},
            "client": {"optimizer": {"name": "sgd", "learning_rate": 1}, "batch_size": 1000,
                       "shuffle": False},
        }
        self.model = self.job["model"]
        self.x, self.y = self.normal(6, 4), np.arange(6) % 3
        self.write_data()

    def normal(self, *shape):
        return self.rng.normal(size=shape).astype(np.float32)

    def write_data(self, **arrays):
        np.savez(self.folder / "data.npz", **{"x": self.x, "y": self.y} | arrays)

    def start_from(self, weights):
        write_safetensors(self.folder / "start.safetensors", weights)
        self.model["weights"] = "start.safetensors"

    def command(self, name, *options, **more):
        (self.folder / "job.json").write_text(json.dumps(self.job))
        return self.sheaf(name, "job.json", *options, **more)

    def attempt(self, *options):
        return self.command("train", "--out", "out", "--overwrite", *options)

    def train(self, *options):
        """Returns the final weights."""
        self.result = self.attempt(*options)
        self.assertEqual(self.result.returncode, 0, self.result.stderr)
        return read_safetensors(self.folder / "out/model.safetensors")

    def metrics(self):
        return list(map(strict_json, (self.folder / "out/metrics.jsonl").read_text().splitlines()))

    def assert_weights(self, found, expected):
        self.assertEqual(sorted(found), sorted(expected))
        for name, tensor in expected.items():
            self.assertEqual(found[name].shape, tensor.shape, name)
            np.testing.assert_allclose(found[name], tensor, rtol=1e-4, atol=2e-5, err_msg=name)
