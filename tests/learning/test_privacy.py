"""Differential privacy for either unit: the noise that is really added, and what is said of it.

Unseeded noise differs in each run, so statistical margins are six standard errors or more."""

import math
import subprocess
import unittest

import numpy as np

from jobs import JobTest, layer
from support import ROOT, SANITIZED
from updates import KERNEL, UpdatesTest, clipped

WIDTH = 20000


def dp(**options):
    return {"clip": 1, "noise_multiplier": 1, "delta": 1e-5} | options


def stage(**options):
    return {"name": "dp"} | dp(**options)


class PrivacyTest(UpdatesTest):
    def assert_gaussian(self, noise, deviation):
        scores = noise.astype(np.float64).ravel() / deviation
        error = 6 / math.sqrt(len(scores))
        self.assertLess(abs(scores.mean()), error)
        self.assertAlmostEqual(scores.var(), 1, delta=error * math.sqrt(2))
        self.assertAlmostEqual(np.mean(scores ** 4), 3, delta=error * math.sqrt(96))
        self.assertLess(abs(np.mean(scores[1:] * scores[:-1])), error)

    def assert_only_the_seed_repeats(self, settings):
        self.assertFalse(np.array_equal(self.train()[KERNEL], self.train()[KERNEL]))
        self.assertNotIn("warning", self.metrics()[0]["privacy"])
        settings["seeded"] = True
        first = self.train("--threads", 1)[KERNEL]
        np.testing.assert_array_equal(self.train("--threads", 3)[KERNEL], first)
        self.assertIn("seed", self.metrics()[0]["privacy"]["warning"])
        self.assertFalse(np.array_equal(self.train("--set", "seed=1")[KERNEL], first))

    def write_program(self, text):
        (self.folder / "own.sheaf").write_text(text)
        return {"program": "own.sheaf"}

    def start_workers(self):
        """Gives the options that share the clients between two of them."""
        children = []
        for _ in range(2):
            worker = self.start("serve", "--listen", "127.0.0.1:0", "--threads", 1, text=True,
                                stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            self.addCleanup(worker.stdout.close)
            address = worker.stdout.readline().split()[-1]
            children.append([{"executor": "remote", "address": address}])
        return self.write_stack(["resolving", {"executor": "composing", "children": children},
                                 "resolving", "sequence", "data", "eager"])


class ClientUnitTest(PrivacyTest):
    def test_clips_weighs_equally_and_keeps_its_denominator(self):
        self.give_updates([[3, 4], [0.1, 0], [np.nan, 1], [3e38, 3e38], [0, -2], [0, -2]])
        del self.job["data"]["partition"]
        self.write_data(x=self.updates, y=np.full((6, 1), 0.5), client=np.array([0, 1, 2, 3, 4, 4]))
        self.assert_close(self.aggregate(stage(noise_multiplier=0)), np.array([0.7, -0.2]) / 5)
        self.assertEqual(self.metrics()[0]["epsilon"], "Infinity")

    def test_the_noise_has_the_stated_variance(self):
        self.give_updates(self.normal(4, WIDTH))
        found = self.aggregate(stage(clip=3, noise_multiplier=0.01))
        self.assert_gaussian(found - clipped(self.updates, 3).mean(axis=0), 3 * 0.01 / 4)

    def test_an_empty_cohort_gets_new_noise_in_each_round(self):
        self.give_updates(np.ones((8, WIDTH)))
        self.job.update(rounds=9, cohort={"size": 2, "sampling": "poisson", "dropout": 1})
        for seeded in False, True:
            found = self.aggregate(stage(clip=0.5, noise_multiplier=2, seeded=seeded))
            self.assert_gaussian(found, math.sqrt(9) * 0.5 * 2 / 2)

    def test_tensors_of_one_shape_get_independent_noise(self):
        self.model.update(input=[100], layers=[
            layer("dense", units=100, kernel_initializer="zeros") for _ in range(2)])
        self.write_data(x=np.zeros((6, 100), np.float32))
        self.job["aggregator"] = [stage()]
        found = self.train()
        self.assert_gaussian(found[KERNEL] - found["dense_1/kernel"], math.sqrt(2))

    def test_a_quantile_takes_its_share_of_the_noise(self):
        clip = {"quantile": 0.5, "initial": 2, "learning_rate": 1e-6, "privacy_share": 0.36}
        self.give_updates(np.zeros((2, WIDTH)))
        self.assert_gaussian(self.aggregate(stage(clip=clip, noise_multiplier=3)), 2 * 3 / 0.8 / 2)
        adaptive = self.metrics()[0]["epsilon"]
        self.aggregate(stage(noise_multiplier=3))
        self.assertEqual(self.metrics()[0]["epsilon"], adaptive)

        self.give_updates([[1], [1], [1], [5]])
        self.job.update(rounds=1500, server={"optimizer": {"name": "sgd", "learning_rate": 0}})
        self.aggregate(stage(clip=clip, noise_multiplier=3, seeded=True))
        shares = np.array([line["aggregator"]["dp"]["unclipped"] for line in self.metrics()])
        self.assert_gaussian(shares - 0.75, 3 / 0.6 / 2 / 4)

    def test_epsilon_is_the_reference_value_and_nothing_else_is_told(self):
        self.give_updates(np.zeros((50, 1)))
        self.job.update(rounds=2250, cohort={"size": 2, "sampling": "poisson"})
        self.aggregate(stage(noise_multiplier=1.5, clip=1e-3))
        last = self.metrics()[-1]
        self.assertAlmostEqual(last["epsilon"], 7.32911, places=4)
        self.assertEqual(set(last), {"round", "epsilon", "privacy"})
        self.assertEqual(last["privacy"],
                         {"unit": "client", "delta": 1e-5, "noise_multiplier": 1.5})

    def test_the_noise_for_a_target_is_the_noise_that_is_added(self):
        self.give_updates(np.zeros((4, WIDTH)))
        self.job.update(rounds=4, cohort={"size": 2, "sampling": "poisson", "dropout": 1})
        found = self.aggregate(stage(noise_multiplier=None, epsilon=2))
        last = self.metrics()[-1]
        self.assertTrue(1.9999 < last["epsilon"] <= 2)
        self.assert_gaussian(found, math.sqrt(4) * last["privacy"]["noise_multiplier"] / 2)
        self.assertIn("entropy:", self.command("train", "--emit").stdout)

    def spent(self, rounds, cohort, **options):
        self.job.update(rounds=rounds, cohort=cohort)
        self.aggregate(stage(**options))
        return self.metrics()[-1]["epsilon"]

    def test_a_cohort_of_a_fixed_size_costs_a_little_more_than_poisson_with_half_the_noise(self):
        self.give_updates(np.zeros((100, 1)))
        halved = self.spent(50, {"size": 2, "sampling": "poisson"}, noise_multiplier=1)
        self.assertTrue(halved < self.spent(50, {"size": 2}, noise_multiplier=2) < 1.2 * halved)
        self.assertIn("at delta 1e-05", self.result.stderr)

    def test_a_cohort_of_a_fixed_size_amplifies_nothing_if_clients_keep_a_state(self):
        self.job["data"]["partition"]["clients"] = 6
        self.job["client"]["personal"] = ["dense_0/bias"]
        self.assertEqual(self.spent(3, {"size": 1}, noise_multiplier=9),
                         self.spent(3, {}, noise_multiplier=9))

    def test_clients_that_take_turns_are_charged_for_their_own(self):
        self.give_updates(np.zeros((10, 1)))
        for rounds, turns in (1, 1), (3, 1), (4, 2), (10, 3):
            self.assertEqual(self.spent(rounds, {"size": 3, "sampling": "round_robin"}),
                             self.spent(turns, {}))

    def test_every_way_of_sampling_meets_a_target(self):
        self.give_updates(np.zeros((40, 1)))
        for sampling in "uniform", "round_robin":
            cohort = {"size": 2, "sampling": sampling}
            spent = self.spent(30, cohort, noise_multiplier=None, epsilon=2)
            self.assertEqual(len(self.metrics()), 30)
            self.assertTrue(1.9999 < spent <= 2)

    def test_test_metrics_need_public_data(self):
        self.job["aggregator"] = [stage()]
        self.train()
        self.assertNotIn("test", self.metrics()[0])
        self.assertIn("data.public_test", self.result.stderr)
        self.train("--set", "data.public_test=true")
        self.assertEqual(self.metrics()[0]["test"]["examples"], 6)

    def test_the_seed_gives_away_neither_cohorts_nor_noise(self):
        self.give_updates(np.eye(200))
        for noise, cohort in (0, {"size": 100, "sampling": "poisson"}), (0, {"size": 100}), (1, {}):
            self.job["cohort"] = cohort
            self.job["aggregator"] = [stage(noise_multiplier=noise)]
            self.assert_only_the_seed_repeats(self.job["aggregator"][0])

    def test_a_program_before_it_can_neither_pass_the_clip_nor_report(self):
        self.give_updates([[3, 4]])
        own = self.write_program(
            "(update: Weights -> <update=update * 1000, metrics=<top=max(to_vector(update))>>)")
        self.assert_close(self.aggregate(own, stage(noise_multiplier=0)), [0.6, 0.8])
        self.assertNotIn("aggregator", self.metrics()[0])

    def test_clips_the_work_of_any_client(self):
        self.give_updates([[3, 4]])
        self.job["client"]["update"] = self.write_program(
            "(weights: Weights -> <update=weights + 7>)")
        self.assert_close(self.aggregate(stage(noise_multiplier=0)), math.sqrt(0.5))
        del self.job["client"]["update"]
        self.model["layers"] = [layer("dense", units=1, use_bias=False) for _ in range(2)]
        self.job["algorithm"] = {"name": "fedrecon", "local": ["dense_1"], "split": False}
        before = self.aggregate(options=("--set", "rounds=0"))
        change = self.aggregate(stage(clip=0.01, noise_multiplier=0)) - before
        self.assert_close(np.linalg.norm(change), 0.01)

    def test_the_server_adds_noise_once_to_the_codes_of_all_workers(self):
        self.give_updates(np.zeros((4, WIDTH)))
        found = self.aggregate({"name": "quantize"}, stage(), options=self.start_workers())
        self.assert_gaussian(found, 1 / 4)

    def test_refuses_what_would_escape(self):
        self.job["aggregator"] = [stage()]
        self.job["data"]["public_test"] = True
        self.model["layers"].insert(0, layer("batch_normalization", name="norm"))
        self.assert_refused(self.attempt(), "aggregator[0]", "batch_normalization")
        self.job["client"]["personal"] = ["norm"]
        self.assert_refused(self.attempt(), "evaluate_every", "no epsilon covers")
        self.assertFalse(self.train("--set", "evaluate_every=0")["norm/moving_mean"].any())
        del self.job["client"]["personal"], self.model["layers"][0]
        for change, *parts in [
            ('algorithm={"name": "scaffold"}', "more than its update"),
            ("client_metrics=true", "client_metrics"),
            ('evaluation={"fine_tune": {}}', "evaluate_every"),
        ]:
            self.assert_refused(self.attempt("--set", change), *parts)
        for stages, *parts in [
            ([{"name": "clip", "norm": {"quantile": 0.5}}, stage()], "aggregator[0]", "no state"),
            ([stage(), {"name": "median"}], "must be the last"),
            ([stage(epsilon=1)], "either"),
            ([stage(delta=0)], "delta"),
            ([stage(noise_multiplier=-1)], "noise_multiplier"),
        ]:
            self.job["aggregator"] = stages
            self.assert_refused(self.attempt(), *parts)


class RowUnitTest(PrivacyTest):
    def protect(self, batch_size=1, **options):
        self.job["client"].update(batch_size=batch_size, dp=dp(**{"sampling_rate": 1} | options))
        return self.job["client"]["dp"]

    def test_each_row_is_clipped_on_its_own_in_any_model(self):
        """The reference is the stage, with each row as a client."""
        dense = [layer("dense", units=5, activation="tanh"), layer("dense", units=3)]
        tokens = self.rng.integers(0, 9, (70, 4))
        for x, layers in [
            (self.normal(70, 4), dense),
            (self.normal(70, 3, 4), [dense[0], layer("layer_normalization"), layer("flatten"),
                                     dense[1]]),
            (self.normal(70, 5, 5, 2), [layer("conv2d", filters=2, kernel_size=2),
                                        layer("max_pooling2d"), layer("flatten"), *dense]),
            (self.normal(70, 3, 4), [layer("gru", units=16), dense[1]]),
            (tokens, [layer("embedding", input_dim=9, output_dim=3), layer("lstm", units=4),
                      dense[1]]),
        ]:
            self.write_data(x=x, y=np.arange(70) % 3)
            self.model.update(input=x.shape[1:], layers=layers)
            self.job["client"].pop("dp", None)
            self.job["aggregator"] = [stage(clip=0.9, noise_multiplier=0)]
            expected = self.train("--set", "data.partition.clients=70")
            self.job["aggregator"] = []
            self.protect(batch_size=70, clip=0.9, noise_multiplier=0)
            self.assert_weights(self.train(), expected)

    def test_a_spoiled_row_counts_as_zeros_and_clients_weigh_the_same(self):
        self.give_updates([[3, 4], [np.nan, 1], [np.inf, 0], [0.5, 0], [0, -2]])
        del self.job["data"]["partition"]
        self.write_data(x=self.updates, y=np.full((5, 1), 0.5), client=np.array([0, 0, 0, 0, 1]))
        self.protect(batch_size=10, noise_multiplier=0)
        for algorithm in "fedavg", "fedsgd", "scaffold":
            self.job["algorithm"] = {"name": algorithm}
            self.assert_close(self.aggregate(), np.array([1.1, -0.2]) / 10 / 2)

    def test_rows_are_sampled_independently_at_the_rate(self):
        """Row i moves weight i alone, by one unit each time that a step takes it."""
        self.give_updates(np.eye(1000))
        self.job["data"]["partition"]["clients"] = 1
        self.protect(clip=2 ** -10, noise_multiplier=0, sampling_rate=0.2)
        self.job["client"]["epochs"] = 4
        times = self.aggregate() * 2 ** 10
        np.testing.assert_allclose(times, times.round(), atol=1e-3)
        self.assertAlmostEqual(times.mean(), 20 * 0.2, delta=0.35)
        self.assertAlmostEqual(times.var(), 20 * 0.2 * 0.8, delta=0.9)
        self.assertLess(abs(np.corrcoef(times[1:], times[:-1])[0, 1]), 0.2)

    def test_every_step_of_every_client_adds_noise_of_the_stated_variance(self):
        """Most of these steps take no row. Under fedsgd the update is their mean."""
        self.give_updates(np.zeros((4, WIDTH)))
        self.job.update(rounds=2, algorithm={"name": "fedsgd"})
        for seeded in False, True:
            self.protect(batch_size=5, clip=3, noise_multiplier=0.5, sampling_rate=0.125,
                         seeded=seeded)
            self.assert_gaussian(self.aggregate(), 3 * 0.5 / 5 * math.sqrt(2 / 8 / 4))
        self.job["algorithm"] = {"name": "fedavg"}
        self.assert_gaussian(self.aggregate(), 3 * 0.5 / 5 * math.sqrt(2 * 8 / 4))

    def test_epsilon_counts_every_step(self):
        self.job["rounds"] = 45
        self.job["client"]["epochs"] = 2
        settings = self.protect(noise_multiplier=1.5, sampling_rate=0.04)
        self.train()
        last = self.metrics()[-1]
        self.assertAlmostEqual(last["epsilon"], 7.32911, places=4)
        self.assertEqual(set(last), {"round", "epsilon", "privacy"})
        self.assertEqual(last["privacy"]["unit"], "row")
        settings.update(noise_multiplier=None, epsilon=7.32911)
        self.train()
        self.assertAlmostEqual(self.metrics()[0]["privacy"]["noise_multiplier"], 1.5, places=4)

    def test_the_seed_gives_away_neither_rows_nor_noise(self):
        self.give_updates(np.eye(100))
        self.job["data"]["partition"]["clients"] = 2
        self.assert_only_the_seed_repeats(self.protect(noise_multiplier=0, sampling_rate=0.5))
        self.assert_only_the_seed_repeats(self.protect())

    def test_no_row_decides_how_another_is_read(self):
        self.give_updates([[0]])
        self.protect(clip=1e4, noise_multiplier=0)
        self.job["data"]["train"] = source = {"format": "csv", "path": "rows.csv", "label": "y"}
        (self.folder / "rows.csv").write_text("x;y\n1,101;1\n")
        self.assert_close(self.aggregate(), 2 * 1.101)
        (self.folder / "rows.csv").write_text("x;y\n1,101;1\n0.5;0\n")
        self.assert_refused(self.attempt(), '"decimal"')
        source["decimal"] = "."
        self.assert_close(self.aggregate(), 2 * 1101)
        source["rows"] = 1
        result = self.attempt()
        self.assertEqual(result.returncode, 2)
        self.assertIn("data.train.rows: not allowed", result.stderr)

    def test_each_worker_adds_its_own_noise(self):
        self.give_updates(np.zeros((4, WIDTH)))
        self.job["rounds"] = 3
        self.protect()
        self.assert_gaussian(self.aggregate(options=self.start_workers()), math.sqrt(3 / 4))

    def test_refuses_what_would_escape(self):
        self.protect()
        self.job["data"]["public_test"] = True
        self.write_program("(weights: Weights -> weights)")
        for change, *parts in [
            ('aggregator=[{"name": "dp", "clip": 1, "noise_multiplier": 1, "delta": 0.1}]',
             "client.dp", "one unit"),
            ("client_metrics=true", "client_metrics"),
            ('evaluation={"fine_tune": {}}', "evaluate_every"),
            ("client.dp.sampling_rate=1e-12", "steps"),
            ('client.update={"program": "own.sheaf"}', "client.dp", "without noise"),
            ('algorithm={"program": "own.sheaf"}', "no epsilon"),
            ('client.dp={"clip": 1, "noise_multiplier": 1, "delta": 0.1}', "sampling_rate"),
        ]:
            self.assert_refused(self.attempt("--set", change), *parts)
        self.model["layers"].insert(0, layer("batch_normalization", name="norm"))
        self.assert_refused(self.attempt(), "client.dp", "batch_normalization")
        self.job["client"]["personal"] = ["norm"]
        self.assert_refused(self.attempt(), "client.dp", "batch_normalization")


@unittest.skipIf(SANITIZED, "too much arithmetic under a sanitizer")
class ExampleTest(JobTest):
    def test_each_example_learns_within_its_target(self):
        for unit, rounds, target in ("client", 20, 3), ("row", 1, 2):
            self.succeed("train", ROOT / f"examples/jobs/private-{unit}s.json", "--out", "out",
                         "--overwrite", "--set", f"rounds={rounds}")
            last = self.metrics()[-1]
            self.assertEqual(last["privacy"]["unit"], unit)
            self.assertLessEqual(last["epsilon"], target)
            self.assertGreater(last["test"]["accuracy"], 0.5)


if __name__ == "__main__":
    unittest.main()
