"""The algorithms beyond FedAvg, against the same rounds worked out in NumPy."""

import json
import subprocess

import numpy as np

from fedavg import Sgd, differentiate, random_weights
from jobs import JobTest, layer
from support import SHEAF, TIMEOUT, read_safetensors, strict_json

HEAD = ("dense_1/kernel", "dense_1/bias")


def mean(parts, weights):
    return {name: sum(w * part[name] for w, part in zip(weights, parts)) / sum(weights)
            for name in parts[0]}


class AlgorithmTest(JobTest):
    """Four clients of uneven size, of which two take part in each of three rounds."""

    def setUp(self):
        super().setUp()
        self.model["layers"] = [layer("dense", units=5, activation="tanh"), layer("dense", units=3)]
        self.owners = np.repeat(np.arange(4), [3, 8, 5, 7])
        self.x, self.y = self.normal(23, 4), self.rng.integers(3, size=23)
        self.write_data(client=self.owners)
        del self.job["data"]["partition"]
        self.sgd = {"name": "sgd", "learning_rate": 0.2, "momentum": 0.5}
        self.job |= {"rounds": 3, "cohort": {"size": 2, "sampling": "round_robin"}}
        self.job["client"] |= {"optimizer": self.sgd, "batch_size": 3, "epochs": 2}
        self.first = random_weights(self.model, self.rng)
        self.start_from(self.first)
        self.cohorts = [(0, 1), (2, 3), (0, 1)]

    def rows(self, client):
        return np.flatnonzero(self.owners == client)

    def descend(self, weights, rows, moving=None, mu=0, drift=None):
        """Returns the weights after two epochs, and the count of steps."""
        start, optimizer, steps = weights, Sgd(**self.sgd), 0
        for first in 2 * list(range(0, len(rows), 3)):
            batch = rows[first:first + 3]
            _, gradients = differentiate(self.model, weights, self.x[batch], self.y[batch])
            stepped = optimizer.step(weights, {
                name: g + mu * (weights[name] - start[name]) for name, g in gradients.items()})
            weights = weights | {name: stepped[name] - (0.2 * drift[name] if drift else 0)
                                 for name in moving or weights}
            steps += 1
        return weights, steps

    def loss(self, weights, rows):
        return differentiate(self.model, weights, self.x[rows], self.y[rows])[0]["loss"]

    def sizes(self, cohort):
        return [len(self.rows(client)) for client in cohort]


class SharedModelTest(AlgorithmTest):
    def test_fedprox_pulls_towards_the_server(self):
        self.job["algorithm"] = {"name": "fedprox", "mu": 0.7}
        weights = self.first
        for cohort in self.cohorts:
            weights = mean([self.descend(weights, self.rows(client), mu=0.7)[0]
                            for client in cohort], self.sizes(cohort))
        self.assert_weights(self.train(), weights)

    def test_fedsgd_is_one_step_on_the_cohorts_examples(self):
        self.job["algorithm"] = {"name": "fedsgd"}
        del self.job["client"]["optimizer"]
        weights = self.first
        for cohort in self.cohorts:
            rows = np.concatenate([self.rows(client) for client in cohort])
            _, gradients = differentiate(self.model, weights, self.x[rows], self.y[rows])
            weights = {name: w - gradients[name] for name, w in weights.items()}
        self.assert_weights(self.train(), weights)
        self.assertEqual([line["train"]["examples"] for line in self.metrics()], [11, 12, 11])

    def test_scaffold_keeps_a_control_for_each_client(self):
        self.job["algorithm"] = {"name": "scaffold"}
        weights, server = self.first, {name: 0 for name in self.first}
        controls = [server] * 4
        for cohort in self.cohorts:
            trained = []
            for client in cohort:
                drift = {name: server[name] - controls[client][name] for name in server}
                own, steps = self.descend(weights, self.rows(client), drift=drift)
                controls[client] = {name: (weights[name] - own[name]) / (0.2 * steps) - drift[name]
                                    for name in server}
                trained.append(own)
            weights, server = mean(trained, self.sizes(cohort)), mean(controls, [1] * 4)
        self.assert_weights(self.train(), weights)

    def test_scaffold_moves_the_servers_control_by_the_share_sampled(self):
        """Ten of a hundred clients each find the gradient 1 for the bias."""
        self.x, self.y, self.owners = np.zeros((10, 1), "f"), np.zeros((10, 1), "f"), np.arange(10)
        self.write_data(client=self.owners)
        self.job["model"] = {"input": [1], "layers": [layer("dense", units=1)],
                             "loss": "mean_squared_error"}
        self.job["algorithm"] = {"name": "scaffold"}
        self.job["client"]["epochs"] = 1
        (self.folder / "round.sheaf").write_text(self.command("train", "--emit").stdout)
        zeros = [[[0]], [0]]
        argument = [[[[[[0]], [0.5]], [], []], [], [], zeros], [1, 0, 100, 10],
                    [[i, [[[0], [0]]]] for i in range(10)], [[[[], []], zeros]] * 10]
        result = strict_json(
            self.succeed("run", "round.sheaf", "--arg", "-", stdin=json.dumps(argument)).stdout)
        self.assertAlmostEqual(result["client_states"][3]["algorithm"]["dense_0/bias"][0], 1, 5)
        self.assertAlmostEqual(result["state"]["algorithm"]["dense_0/bias"][0], 0.1, 6)

    def test_a_client_that_is_not_kept_keeps_its_old_state(self):
        self.x[self.rows(0)] = np.nan
        self.write_data(client=self.owners)
        self.job |= {"algorithm": {"name": "scaffold"}, "client_metrics": True}
        self.job["client"]["personal"] = ["dense_1"]
        del self.job["data"]["test"]
        self.assertTrue(all(np.isfinite(w).all() for w in self.train().values()))
        own = read_safetensors(self.folder / "out/model.personal.safetensors")
        np.testing.assert_array_equal(own["0/dense_1/kernel"], self.first["dense_1/kernel"])
        listed = [(each["id"], each["kept"], each["examples"])
                  for each in self.metrics()[2]["per_client"]]
        self.assertEqual(listed, [(0, False, 6), (1, True, 16)])

    def test_weights_to_evaluate_may_come_down_a_pipe(self):
        self.train()
        piped = subprocess.run([SHEAF, "eval", "job.json", "--weights", "-"], cwd=self.folder,
                               input=(self.folder / "out/model.safetensors").read_bytes(),
                               capture_output=True, timeout=TIMEOUT)
        self.assertEqual(piped.returncode, 0, piped.stderr)
        self.assertEqual(strict_json(piped.stdout), self.metrics()[-1]["test"])

    def test_a_client_that_a_stage_drops_is_as_one_that_was_spoiled(self):
        self.job |= {"algorithm": {"name": "scaffold"}, "client_metrics": True}
        self.job["client"]["personal"] = ["dense_1/bias"]
        (self.folder / "veto.sheaf").write_text(
            "(update: Weights, id: int64 -> <update=update, keep=greater(id, 0)>)")
        found = self.train("--set", 'aggregator=[{"program": "veto.sheaf"}]')
        own = read_safetensors(self.folder / "out/model.personal.safetensors")
        self.assertEqual([each["kept"] for each in self.metrics()[0]["per_client"]], [False, True])
        self.x[self.rows(0)] = np.nan
        self.write_data(client=self.owners)
        self.assert_weights(found, self.train())
        self.assert_weights(own, read_safetensors(self.folder / "out/model.personal.safetensors"))

    def test_a_variance_that_falls_to_zero_is_not_negative(self):
        self.write_data(x=np.zeros((23, 200), "f"), y=np.zeros((23, 200), "f"), client=self.owners)
        self.job |= {"rounds": 1, "cohort": {}, "model": {
            "input": [200], "loss": "mean_squared_error", "layers": [layer(
                "batch_normalization", name="norm", momentum=0, moving_variance_initializer={
                    "name": "random_uniform", "minval": 1, "maxval": 1e5})]}}
        np.testing.assert_array_equal(self.train()["norm/moving_variance"], 0)


class PersonalTest(AlgorithmTest):
    def test_a_client_that_spoils_only_its_own_layers_is_dropped(self):
        self.write_data(client=self.owners, x=np.where(self.owners[:, None], self.x, np.nan))
        self.job["client"]["personal"] = ["dense_0", "dense_1"]
        self.train()
        self.assertEqual([line["dropped"] for line in self.metrics()], [1, 0, 1])
        own = read_safetensors(self.folder / "out/model.personal.safetensors")
        np.testing.assert_array_equal(own["0/dense_1/kernel"], self.first["dense_1/kernel"])

    def test_frozen_layers_cannot_be_fitted(self):
        self.model["layers"][0]["trainable"] = False
        for assignment, place in [
            ('evaluation={"fine_tune": {"layers": ["dense_0"]}}', "evaluation.fine_tune.layers"),
            ('algorithm={"name": "fedrecon", "local": ["dense_0"]}', "algorithm.local"),
        ]:
            self.assert_refused(self.attempt("--set", assignment), place, "nothing to fit")

    def test_a_client_is_tested_on_the_labels_that_it_trains_on(self):
        self.write_data(x=np.zeros((40, 4), "f"), y=np.arange(40) % 2)
        np.savez(self.folder / "test.npz", x=np.zeros((12, 4), "f"), y=np.arange(12) // 6)
        self.job |= {"cohort": {}, "client_metrics": True}
        self.job["client"]["personal"] = ["dense_1"]
        self.job["data"]["test"] = {"format": "npz", "path": "test.npz"}
        for partition in [{"kind": "shards", "shards_per_client": 1},
                          {"kind": "dirichlet", "alpha": 1e-6, "balanced": True}]:
            self.job["data"]["partition"] = {"clients": 4} | partition
            self.train()
            last = self.metrics()[-1]
            self.assertEqual((last["test"]["examples"], last["test"]["accuracy"]), (12, 1))

    def test_personal_layers_stay_with_their_clients(self):
        self.job["client"]["personal"] = ["dense_1"]
        self.job["client_metrics"] = True
        weights, heads = self.first, [{name: self.first[name] for name in HEAD}] * 4
        for cohort in self.cohorts:
            trained = [self.descend(weights | heads[client], self.rows(client))[0]
                       for client in cohort]
            for client, own in zip(cohort, trained):
                heads[client] = {name: own[name] for name in HEAD}
            weights = mean(trained, self.sizes(cohort)) | {name: weights[name] for name in HEAD}
        self.assert_weights(self.train(), weights)
        self.assert_weights(read_safetensors(self.folder / "out/model.personal.safetensors"), {
            f"{client}/{name}": heads[client][name] for client in range(4) for name in HEAD})
        last = self.metrics()[-1]
        np.testing.assert_allclose(
            [each["loss"] for each in last["per_client_test"]],
            [self.loss(weights | heads[client], self.rows(client)) for client in range(4)], 1e-4)
        again = self.command("eval", "--weights", "out/model.safetensors")
        self.assertEqual(strict_json(again.stdout), last["test"])
        (self.folder / "out/model.personal.safetensors").unlink()
        self.assert_refused(self.command("eval", "--weights", "out/model.safetensors"),
                            "model.personal.safetensors")

    def test_personal_statistics_are_not_averaged(self):
        self.x = np.repeat([[0], [10]], 2, axis=0).astype("f")
        self.y = self.x
        self.write_data(client=[0, 0, 1, 1])
        self.job |= {"rounds": 1, "model": {
            "input": [1], "loss": "mean_squared_error",
            "layers": [layer("batch_normalization", name="norm", momentum=0)]}}
        self.assertEqual(self.train()["norm/moving_mean"], 5)
        self.job["client"]["personal"] = ["norm/moving_mean", "norm/moving_variance"]
        self.assertEqual(self.train()["norm/moving_mean"], 0)
        own = read_safetensors(self.folder / "out/model.personal.safetensors")
        self.assertEqual((own["0/norm/moving_mean"], own["1/norm/moving_mean"]), (0, 10))

    def test_fine_tuning_is_measured_and_forgotten(self):
        plain = self.train()
        baseline = self.metrics()[-1]["test"]["loss"]
        self.job["evaluation"] = {"fine_tune": {"layers": ["dense_1"]}}
        self.assert_weights(self.train(), plain)
        tuned = [self.loss(self.descend(plain, self.rows(client), HEAD)[0], self.rows(client))
                 for client in range(4)]
        test = self.metrics()[-1]["test"]
        self.assertAlmostEqual(test["loss"], np.average(tuned, weights=self.sizes(range(4))), 4)
        self.assertAlmostEqual(test["baseline"]["loss"], baseline, 5)

    def test_reconstruction_fits_local_layers_on_half_of_the_rows(self):
        self.job["algorithm"] = {"name": "fedrecon", "local": ["dense_1"]}
        np.savez(self.folder / "strangers.npz", x=self.x[:9], y=self.y[:9], client=[7] * 9)
        self.job["data"]["test"] = {"format": "npz", "path": "strangers.npz"}
        weights, body = self.first, [name for name in self.first if name not in HEAD]
        for cohort in self.cohorts:
            shares = [self.rows(client) for client in cohort]
            trained = [self.descend(self.descend(weights, rows[1::2], HEAD)[0], rows[::2], body)[0]
                       for rows in shares]
            weights = mean(trained, [len(rows[::2]) for rows in shares]) | {
                name: weights[name] for name in HEAD}
        self.assert_weights(self.train(), weights)
        rebuilt, _ = self.descend(weights, np.arange(1, 9, 2), HEAD)
        self.assertAlmostEqual(self.metrics()[-1]["test"]["loss"],
                               self.loss(rebuilt, np.arange(0, 9, 2)), 4)

    def test_says_why_parts_do_not_combine(self):
        self.job["client"]["personal"] = ["dense_1"]
        for assignment, *parts in [
            ('client.personal=["dense"]', "client.personal[0]", '"dense_1"'),
            ("client.personal=[3]", "client.personal[0]", "string"),
            ('algorithm.name="fedsgd"', "client.personal", "never learn"),
            ("evaluation.by_client=false", "evaluation.by_client", "its own"),
            ('algorithm.name="fedrecon"', "algorithm.local", "missing"),
            ('algorithm.name="fedprox"', "algorithm.mu", "missing"),
        ]:
            with self.subTest(assignment):
                self.assert_refused(self.attempt("--set", assignment), *parts)


class CohortTest(JobTest):
    def setUp(self):
        super().setUp()
        self.x, self.y = self.normal(400, 4), np.arange(400) % 4
        self.write_data()
        self.model["layers"] = [layer("dense", units=4)]
        self.job |= {"rounds": 300, "evaluate_every": 0}
        self.job["data"]["partition"]["clients"] = 40

    def test_poisson_cohorts_are_binomial_and_may_be_empty(self):
        self.job["cohort"] = {"size": 2, "sampling": "poisson"}
        self.train()
        sizes = [line["clients"] for line in self.metrics()]
        self.assertAlmostEqual(np.mean(sizes), 2, delta=0.3)
        self.assertAlmostEqual(np.var(sizes), 1.9, delta=0.6)
        self.assertEqual(self.metrics()[sizes.index(0)]["train"], {"examples": 0})

    def test_clients_drop_out(self):
        self.job["cohort"] = {"size": 10, "dropout": 0.3}
        self.train()
        lines = self.metrics()
        self.assertAlmostEqual(np.mean([line["dropped"] for line in lines]), 3, delta=0.3)
        for line in lines:
            self.assertEqual((line["clients"], line["train"]["examples"]),
                             (10, 10 * (10 - line["dropped"])))

    def label_counts(self, **partition):
        """With x at zero and logits at zero, a client's first step on the bias shows its labels."""
        self.write_data(x=np.zeros_like(self.x))
        self.job |= {"rounds": 1, "client_metrics": True}
        self.job["data"]["partition"] = {"clients": 20, **partition}
        self.job["client"]["personal"] = ["dense_0/bias"]
        self.train()
        own = read_safetensors(self.folder / "out/model.personal.safetensors")
        counts = np.array([(own[f"{each['id']}/dense_0/bias"] + 0.25) * each["examples"]
                           for each in self.metrics()[0]["per_client"]]).round()
        np.testing.assert_array_equal(counts.sum(0), [100] * 4)
        return counts

    def test_shards_give_each_client_few_labels(self):
        counts = self.label_counts(kind="shards", shards_per_client=2)
        np.testing.assert_array_equal(counts.sum(1), [20] * 20)
        self.assertEqual(set((counts > 0).sum(1)), {1, 2})

    def test_dirichlet_shares_have_the_stated_variance(self):
        for alpha in (0.01, 0.5, 1000):
            variances = []
            for self.job["seed"] in range(6):
                variances.append(np.var(self.label_counts(kind="dirichlet", alpha=alpha) / 100))
            expected = 0.05 * 0.95 / (20 * alpha + 1)
            self.assertAlmostEqual(np.mean(variances), expected, delta=0.3 * expected + 2e-5)

    def test_small_classes_reach_every_client_alike(self):
        self.write_data(y=np.arange(400) // 2)
        self.model["layers"] = [layer("dense", units=200)]
        self.job |= {"rounds": 1, "client_metrics": True}
        self.job["data"]["partition"] = {"kind": "dirichlet", "clients": 10, "alpha": 1000}
        self.train()
        np.testing.assert_allclose(
            [each["examples"] for each in self.metrics()[0]["per_client"]], 40, atol=20)

    def test_balanced_clients_stop_taking_once_they_have_their_share(self):
        counts = self.label_counts(kind="dirichlet", alpha=0.3, balanced=True)
        held_before = counts.cumsum(1) - counts
        self.assertTrue((held_before >= 20).any())
        self.assertEqual(counts[held_before >= 20].sum(), 0)

    def test_skewed_partitions_refuse_what_they_cannot_split(self):
        self.job["data"]["partition"] = {"kind": "shards", "clients": 40, "shards_per_client": 11}
        self.assert_refused(self.attempt(), "data.partition", "440 shards")
        self.write_data(y=self.normal(400))
        self.model |= {"layers": [layer("dense", units=1)], "loss": "mean_squared_error"}
        self.job["data"]["partition"] = {"kind": "dirichlet", "clients": 4, "alpha": 1}
        self.assert_refused(self.attempt(), "data.partition", "needs classes")
