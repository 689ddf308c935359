"""Attacks on private jobs: can what a run publishes tell two neighbouring data sets apart?

The attacker knows both data sets, the job and its seed, and so the model that each would give
without noise. Only the noise is kept from it. Everything is seeded, so the results repeat."""

import math

import numpy as np

from jobs import layer
from updates import KERNEL, UpdatesTest

WIDTH, TRIALS, DELTA = 64, 30, 1e-5
MECHANISM = {"clip": 1, "epsilon": 1, "delta": DELTA, "seeded": True}


class AuditTest(UpdatesTest):
    """Each row pulls a linear model in a direction of its own, by far more than the clip."""

    def setUp(self):
        super().setUp()
        self.model.update(input=[WIDTH], loss="mean_squared_error", layers=[
            layer("dense", units=1, use_bias=False, kernel_initializer="zeros")])
        self.job["data"] = {"train": {"format": "npz", "path": "data.npz"}}
        self.job["client"]["batch_size"] = 1

    def rows(self, count, **more):
        return {"x": self.normal(count, WIDTH), "y": np.full((count, 1), 9.0), **more}

    def protect_rows(self):
        self.job["client"]["dp"] = self.mechanism = MECHANISM | {"sampling_rate": 1}

    def protect_clients(self):
        self.mechanism = MECHANISM | {"name": "dp"}
        self.job["aggregator"] = [self.mechanism]
        self.job["algorithm"] = {"name": "fedsgd"}

    def publish(self, arrays, seed=0, **noise):
        """The model, and the text of all else that is for publication."""
        self.write_data(**arrays)
        before = dict(self.mechanism)
        self.mechanism |= noise
        weights = self.train("--set", f"seed={seed}", "--threads", 1)[KERNEL].ravel()
        self.mechanism.clear()
        self.mechanism |= before
        return weights, [(self.folder / "out" / name).read_text()
                         for name in ("metrics.jsonl", "report.html")]

    def without_noise(self, arrays, seed=0):
        return self.publish(arrays, seed, epsilon=None, noise_multiplier=0)[0]

    def beats_epsilon(self, worlds, **planted):
        """Guesses by the text where that differs, and else by the nearer of the two models."""
        texts = [self.publish(world)[1] for world in worlds]
        if texts[0] != texts[1]:
            return True
        epsilon, right = self.metrics()[-1]["epsilon"], 0
        for seed in range(TRIALS):
            expected = [self.without_noise(world, seed) for world in worlds]
            found = self.publish(worlds[seed % 2], seed, **planted)[0]
            right += np.argmin([np.linalg.norm(found - model) for model in expected]) == seed % 2
        best = (math.exp(epsilon) + DELTA) / (1 + math.exp(epsilon))
        return right > TRIALS * best + 2 * math.sqrt(TRIALS * best * (1 - best))


def without(arrays, unwanted):
    return {name: np.delete(array, unwanted, axis=0) for name, array in arrays.items()}


class RowTest(AuditTest):
    def setUp(self):
        super().setUp()
        self.protect_rows()
        self.all = self.rows(2000)
        self.job["data"]["partition"] = {"kind": "iid", "clients": 1}

    def test_no_attack_beats_epsilon(self):
        self.job["data"] |= {"test": {"fraction": 0.3}, "partition": {"kind": "iid", "clients": 4}}
        self.job["cohort"] = {"size": 2}
        self.assertFalse(self.beats_epsilon([self.all, without(self.all, 0)]))

    def test_the_audit_catches_a_holdout_by_position(self):
        worlds = [without(rows, slice(None, None, 3)) for rows in (self.all, without(self.all, 0))]
        self.assertTrue(self.beats_epsilon(worlds))

    def test_the_audit_catches_exact_metrics(self):
        self.job["data"] |= {"test": self.job["data"]["train"], "public_test": True}
        self.assertTrue(self.beats_epsilon([self.all, without(self.all, 0)]))

    def assert_one_row_moves_the_model_by_its_own_gradient(self, arrays, clients):
        """Half of the clients take part, so a row that changed hands would show."""
        self.job["cohort"] = {"size": clients // 2}
        whole = self.without_noise(arrays)
        moves = [np.linalg.norm(self.without_noise(without(arrays, row)) - whole) * (clients // 2)
                 for row in range(10)]
        self.assertEqual(set(np.round(moves, 2)), {0, 1})

    def test_under_each_partition_a_row_moves_no_other(self):
        self.model.update(loss="binary_crossentropy")
        arrays = {"x": self.normal(300, WIDTH), "y": self.rng.integers(2, size=(300, 1))}
        self.job["data"]["test"] = {"fraction": 0.2}
        for options in [{"kind": "iid"}, {"kind": "contiguous"}, {"kind": "dirichlet", "alpha": 1},
                        {"kind": "dirichlet", "alpha": 1, "balanced": True},
                        {"kind": "shards", "shards_per_client": 2}]:
            with self.subTest(options):
                self.job["data"]["partition"] = options | {"clients": 6}
                self.assert_one_row_moves_the_model_by_its_own_gradient(arrays, 6)
                self.assertEqual("dealt as iid" in self.result.stderr,
                                 options["kind"] == "contiguous")

    def test_the_first_row_does_not_number_the_clients(self):
        del self.job["data"]["partition"]
        arrays = self.rows(120, client=np.arange(120) * 5 % 6)
        self.assert_one_row_moves_the_model_by_its_own_gradient(arrays, 6)

    def test_a_client_without_rows_weighs_as_much_as_any(self):
        self.job["data"]["partition"]["clients"] = 40
        self.assert_one_row_moves_the_model_by_its_own_gradient(self.rows(12), 40)

    def test_equal_rows_are_split_like_any_others(self):
        self.job["data"] |= {"test": {"fraction": 0.25}, "public_test": True}
        counts = []
        for copies in 2000, 2001:
            self.publish({"x": np.ones((copies, WIDTH)), "y": np.ones((copies, 1))})
            counts.append(self.metrics()[0]["test"]["examples"])
        self.assertAlmostEqual(counts[0], 500, delta=70)
        self.assertIn(counts[1] - counts[0], (0, 1))

    def test_eval_finds_the_rows_that_were_held_out(self):
        self.job["data"] |= {"test": {"fraction": 0.25}, "public_test": True}
        self.publish(self.all)
        for options in (), ("--set", "client.dp=null"):
            result = self.command("eval", "--weights", "out/model.safetensors", *options)
            self.assertIn(result.stdout.strip(), (self.folder / "out/metrics.jsonl").read_text())


class ClientTest(AuditTest):
    def setUp(self):
        super().setUp()
        self.protect_clients()
        self.all = self.rows(2000, client=np.arange(2000) // 4)
        self.worlds = [self.all, without(self.all, slice(4))]

    def test_no_attack_beats_epsilon(self):
        self.job["data"]["test"] = {"fraction": 0.5}
        self.assertFalse(self.beats_epsilon(self.worlds))

    def test_no_attack_beats_the_epsilon_of_a_sampled_cohort(self):
        """Rows of zeros give no update, as a client without rows does."""
        self.job["rounds"] = 2
        self.all["client"] //= 100
        emptied = self.all | {"x": self.all["x"] * (self.all["client"] > 0)[:, None]}
        self.job["cohort"] = {"size": 3}
        self.assertFalse(self.beats_epsilon([self.all, emptied]))

    def test_the_audit_catches_less_noise_than_was_counted(self):
        self.assertTrue(self.beats_epsilon(self.worlds, epsilon=None, noise_multiplier=0.1))

    def test_a_client_that_leaves_moves_no_other(self):
        self.job["data"]["test"] = {"fraction": 0.5}
        sums = [self.without_noise(world) * size for world, size in zip(self.worlds, (500, 499))]
        self.assertLess(np.linalg.norm(sums[0] - sums[1]), 1.001)
