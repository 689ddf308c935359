"""Training outlives a worker that forgets all it holds, as it does with each new connection."""

import itertools

from cluster import ClusterTest, remote


class RestartTest(ClusterTest):
    def setUp(self):
        super().setUp()
        self.share_rows(clients=4, rows=40)
        self.job["rounds"] = 30
        self.link = self.relay(self.serve())
        self.options = self.composing([remote(self.link.address)])

    def trained(self):
        self.train(*self.options)
        return ([line | {"seconds": None} for line in self.metrics()],
                {path.name: path.read_bytes() for path in self.folder.glob("out/*.safetensors")})

    def assert_cuts_change_nothing(self):
        """The gaps differ, so that the cuts fall at every step of a round."""
        expected, chunks = self.trained(), itertools.count()
        cuts = set(itertools.accumulate(range(24, 36)))
        self.link.on_request = lambda chunk: next(chunks) not in cuts
        self.assertEqual(self.trained(), expected)
        self.assertGreater(next(chunks), sorted(cuts)[3])

    def test_clients_that_keep_a_state(self):
        self.job["algorithm"] = {"name": "scaffold"}
        self.assert_cuts_change_nothing()

    def test_personal_layers_and_their_evaluation(self):
        self.job["client"]["personal"] = ["own"]
        self.model["layers"].append({"type": "dense", "units": 3, "name": "own"})
        self.model.pop("weights", None)
        self.assert_cuts_change_nothing()

    def test_updates_that_are_collected(self):
        self.job["aggregator"] = [{"name": "median"}]
        self.assert_cuts_change_nothing()

    def test_a_round_with_fresh_noise_is_run_again_and_counted(self):
        self.job["aggregator"] = [{"name": "median"}]
        self.job["client"]["dp"] = {"clip": 1, "noise_multiplier": 2, "delta": 1e-5,
                                    "sampling_rate": 0.5}
        unbroken, chunks = self.trained()[0], itertools.count()
        cuts = set(itertools.accumulate(range(24, 36)))
        self.link.on_request = lambda chunk: next(chunks) not in cuts
        lines = self.trained()[0]
        self.assertEqual(len(lines), len(unbroken))
        self.assertGreater(lines[-1]["epsilon"], unbroken[-1]["epsilon"])
