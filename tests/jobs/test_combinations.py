"""Parts that are tested alone elsewhere, put together on awkward data."""

import json

import numpy as np

from jobs import JobTest, layer
from support import strict_json

NOISE = {"clip": 1, "noise_multiplier": 1, "delta": 1e-5, "seeded": True}
LEAF = ["federating", "resolving", "sequence", "data", "eager"]
NORM = layer("batch_normalization", name="middle")
DROPOUT = layer("dropout", rate=0.2)
FEW = {"size": 1, "sampling": "poisson"}


class CombinationTest(JobTest):
    """Some clients are empty, one has a NaN, and the first layer is frozen."""

    def setUp(self):
        super().setUp()
        self.x, self.y = self.normal(40, 4), self.rng.integers(3, size=40)
        np.savez(self.folder / "test.npz", x=self.x, y=self.y)
        self.x[3] = np.nan
        self.write_data()
        self.job["data"] |= {"test": {"format": "npz", "path": "test.npz"}, "public_test": True,
                             "partition": {"kind": "dirichlet", "clients": 9, "alpha": 0.1}}
        optimizer = {"name": "adamw", "global_clipnorm": 1, "learning_rate": {
            "schedule": "cosine", "initial": 0.1, "decay_rounds": 9}}
        self.job |= {"rounds": 6, "server": {"optimizer": optimizer},
                     "client": {"optimizer": optimizer, "batch_size": 3}}
        (self.folder / "stack.json").write_text(json.dumps({"stack": [
            "resolving", {"executor": "composing", "children": [LEAF] * 3}, *LEAF[1:]]}))

    def outcome(self, *options):
        weights = {name: tensor.tobytes() for name, tensor in self.train(*options).items()}
        return weights, [line | {"seconds": 0} for line in self.metrics()]

    def check(self, middle, **parts):
        self.model["layers"] = [layer("dense", units=4, name="frozen", trainable=False), middle,
                                layer("dense", units=4, name="body"),
                                layer("dense", units=3, name="head")]
        self.job["client"] |= parts.pop("client", {})
        self.job |= parts
        first = self.train("--set", "rounds=0")
        alone = self.outcome("--threads", 1)
        for threads in 2, 5:
            self.assertEqual(self.outcome("--threads", threads), alone)
        self.assertEqual(alone[0]["frozen/kernel"], first["frozen/kernel"].tobytes())
        self.assertNotEqual(alone[0]["body/kernel"], first["body/kernel"].tobytes())
        again = self.command("eval", "--weights", "out/model.safetensors")
        self.assertEqual(strict_json(again.stdout), alone[1][-1]["test"])
        for name, tensor in self.train("--stack", "stack.json").items():
            np.testing.assert_allclose(tensor.ravel(), np.frombuffer(alone[0][name], "f"),
                                       atol=1e-3, equal_nan=False, err_msg=name)
        self.succeed("check", "-", stdin=self.command("train", "--emit").stdout)

    def test_scaffold_with_personal_statistics_and_a_median(self):
        self.check(NORM, algorithm={"name": "scaffold"}, client={"personal": ["middle", "head"]},
                   aggregator=[{"name": "clip", "norm": {"quantile": 0.5}}, {"name": "median"}],
                   cohort={"size": 5, "dropout": 0.5}, client_metrics=True)

    def test_reconstruction_with_codes_and_fine_tuning(self):
        self.check(DROPOUT, algorithm={"name": "fedrecon", "local": ["head"]},
                   aggregator=[{"name": "zero", "norm": 9}, {"name": "quantize", "stream": True}],
                   evaluation={"fine_tune": {"layers": ["body"]}})

    def test_fedsgd_with_shared_statistics_and_empty_cohorts(self):
        self.check(NORM, algorithm={"name": "fedsgd"}, cohort=FEW, rounds=12,
                   evaluation={"by_client": True}, client_metrics=True)

    def test_fedprox_with_private_clients(self):
        self.check(DROPOUT, algorithm={"name": "fedprox", "mu": 0.1}, cohort=FEW,
                   aggregator=[{"name": "quantize", "bits": 2},
                               NOISE | {"name": "dp", "clip": {"quantile": 0.5}}])

    def test_scaffold_with_private_rows(self):
        self.check(DROPOUT, algorithm={"name": "scaffold"},
                   client={"personal": ["head"], "dp": NOISE | {"sampling_rate": 0.5}},
                   aggregator=[{"name": "trimmed_mean", "fraction": 0.2}])
