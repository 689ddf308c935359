"""The aggregator's stages, against NumPy."""

import unittest

import numpy as np

from updates import UpdatesTest, clipped


class RobustTest(UpdatesTest):
    def test_median_of_odd_and_even_counts(self):
        for count in 1, 2, 5, 30:
            self.give_updates(self.normal(count, 7))
            self.assert_close(self.aggregate({"name": "median"}), np.median(self.updates, axis=0))

    def test_trimmed_mean_drops_the_floor_of_its_share_of_the_kept(self):
        updates = self.normal(10, 5)
        updates[3, 2] = np.nan
        self.give_updates(updates)
        kept = np.sort(clipped(np.delete(updates, 3, axis=0), 2), axis=0)
        for fraction, dropped in (0, 0), (0.2, 1), (0.49, 4):
            found = self.aggregate({"name": "clip", "norm": 2},
                                   {"name": "trimmed_mean", "fraction": fraction})
            self.assert_close(found, kept[dropped:9 - dropped].mean(axis=0))
            self.assertEqual(self.metrics()[0]["dropped"], 1)

    def test_a_median_of_nobody_changes_nothing(self):
        self.give_updates(np.full((3, 2), np.nan))
        self.assert_close(self.aggregate({"name": "median"}), 0)
        self.job["cohort"] = {"dropout": 1}
        self.assert_close(self.aggregate({"name": "median"}), 0)

    def test_the_mean_of_the_middle_does_not_overflow(self):
        self.give_updates([[3e38], [3e38]])
        self.assert_close(self.aggregate({"name": "median"}), 3e38)

    def test_the_weighted_mean_does_not_overflow(self):
        self.give_updates([[3e38], [2e38], [1e38]])
        self.write_data(x=np.repeat(self.updates, 8, axis=0), y=np.full(24, 0.5))
        self.assert_close(self.aggregate(), 2e38)

    def test_a_step_that_would_overflow_is_not_taken(self):
        self.give_updates([[1e30, 1], [1, 1]])
        self.job.update(rounds=2, cohort={"size": 1, "sampling": "round_robin"})
        for optimizer, step in [({"name": "sgd", "learning_rate": 1e9}, 1e9),
                                ({"name": "adam", "learning_rate": 1, "epsilon": 0}, 1)]:
            self.job["server"] = {"optimizer": optimizer}
            self.assert_close(self.aggregate(), [step, step])
            first, second = self.metrics()
            self.assertEqual((first["dropped"], first["train"], second["dropped"]),
                             (1, {"examples": 0}, 0))
            self.assertIn("round 1 changed nothing", self.result.stderr)

    def test_clip_follows_a_quantile(self):
        self.give_updates(np.diag(np.arange(1, 21)))
        self.job.update(rounds=60, server={"optimizer": {"name": "sgd", "learning_rate": 0}})
        self.aggregate({"name": "clip",
                        "norm": {"quantile": 0.72, "initial": 0.5, "learning_rate": 0.5}})
        bound = 0.5
        for line in self.metrics():
            share = np.mean(np.arange(1, 21) <= bound)
            self.assert_close(list(line["aggregator"]["clip"].values()), [bound, share])
            bound *= np.exp(-0.5 * (share - 0.72))
        self.assertAlmostEqual(bound, 15, delta=0.3)

    def test_two_stages_of_one_name_keep_their_metrics_apart(self):
        self.give_updates([[3, 4]])
        found = self.aggregate(*({"name": "clip", "norm": {"quantile": 0.5, "initial": initial}}
                                 for initial in (1, 2)))
        self.assert_close(found, [0.6, 0.8])
        self.assertEqual(self.metrics()[0]["aggregator"],
                         {"clip": {"norm": 1, "unclipped": 0},
                          "clip_1": {"norm": 2, "unclipped": 1}})

    def test_says_why_stages_do_not_go_together(self):
        clip = {"name": "clip", "norm": 1}
        for stages, *parts in [
            ([{"name": "median"}, clip], "aggregator[0]", "must be the last"),
            ([{"name": "quantize"}, clip], "aggregator[1]", "must come before quantize"),
            ([{"name": "quantize", "bits": 3}], "bits", "1, 2, 4, 8 or 16"),
            ([{"name": "trimmed_mean", "fraction": 0.5}], "fraction"),
            ([{"name": "clip", "norm": {"quantile": 1}}], "norm.quantile"),
            ([{"name": "clip", "norm": {"quantil": 0.5}}], '"quantile"'),
        ]:
            self.job["aggregator"] = stages
            self.assert_refused(self.attempt(), *parts)


class QuantizeTest(UpdatesTest):
    def test_each_element_goes_to_a_level_beside_it(self):
        self.give_updates(self.normal(1, 1001))
        update = self.updates[0]
        overheads = set()
        for bits in 1, 2, 4, 8, 16:
            found = self.aggregate({"name": "quantize", "bits": bits})
            step = np.ptp(update) / (2 ** bits - 1)
            levels = (found - update.min()) / step
            np.testing.assert_allclose(levels, levels.round(), atol=0.02)
            self.assertLess(abs(found - update).max(), 1.01 * step)
            traffic = self.metrics()[0]["bytes"]
            self.assertEqual(traffic["down"], 4 * 1001)
            overheads.add(traffic["up"] - -(-1001 * bits // 8))
        self.assertEqual(len(overheads), 1)
        self.assertLess(overheads.pop(), 100)

    def test_rounding_is_unbiased_and_independent_between_clients(self):
        update = np.linspace(0, 1, 200)
        self.give_updates(np.tile(update, (400, 1)))
        errors = (self.aggregate({"name": "quantize", "bits": 1}) - update)[1:-1]
        scores = errors / np.sqrt(update * (1 - update) / 400)[1:-1]
        self.assertLess(abs(scores.mean()), 0.3)
        self.assertAlmostEqual(scores.std(), 1, delta=0.2)

    def test_equal_extreme_and_spoiled_updates(self):
        for update in [2, 2, 2], [-1e38, 1e38, 1e38]:
            self.give_updates([update, [np.nan, 0, np.inf]])
            for stream in False, True:
                self.assert_close(self.aggregate({"name": "quantize", "stream": stream}), update)

    def test_goes_with_each_last_stage_and_any_stack(self):
        self.give_updates(self.normal(9, 6))
        leaf = ["resolving", "federating", "resolving", "sequence", "data", "eager"]
        tree = self.write_stack(["resolving", {"executor": "composing", "children": [leaf, leaf]},
                                 *leaf[2:]])
        silent = {"name": "dp", "clip": 1, "noise_multiplier": 0, "delta": 0.1, "seeded": True}
        for last, expected in [([], self.updates.mean(axis=0)),
                               ([{"name": "median"}], np.median(self.updates, axis=0)),
                               ([silent], clipped(self.updates, 1).mean(axis=0))]:
            first = self.aggregate({"name": "quantize", "bits": 16}, *last)
            np.testing.assert_allclose(first, expected, atol=1e-4)
            self.assertEqual("bytes" in self.metrics()[0], last != [silent])
            for stream in False, True:
                stage = {"name": "quantize", "bits": 16, "stream": stream}
                self.assert_close(self.aggregate(stage, *last, options=tree), first)

    def test_the_aggregation_takes_narrow_integers(self):
        self.give_updates(self.normal(2, 64))
        self.job["aggregator"] = [{"name": "quantize", "bits": 2}]
        self.assertIn("codes=uint8[16]", self.command("train", "--emit").stdout)


if __name__ == "__main__":
    unittest.main()
