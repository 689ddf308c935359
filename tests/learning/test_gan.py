"""The federated GAN, against NumPy and on a mixture of Gaussians."""

import json
import shutil
import struct
import subprocess
import sys
import unittest
import zlib

import numpy as np

from jobs import JobTest, layer
from support import ROOT, SANITIZED, SHEAF

CENTRE, KERNEL = "generator/centre", "discriminator/dense_0/kernel"
DP = {"name": "dp", "clip": 1, "noise_multiplier": 1, "delta": 1e-5}


def dense(units, activation=None, **options):
    return layer("dense", units=units, activation=activation, **options)


def optimizer(name, rate, **options):
    return {"name": name, "learning_rate": rate, **options}


def adam(state, gradient, rate):
    """Gives the step, and the next (steps, mean, squares)."""
    steps, mean, squares = state
    steps, mean = steps + 1, 0.9 * mean + 0.1 * gradient
    squares = 0.999 * squares + 0.001 * gradient**2
    rate *= np.sqrt(1 - 0.999**steps) / (1 - 0.9**steps)
    return rate * mean / (np.sqrt(squares) + 1e-7), (steps, mean, squares)


class GanTest(JobTest):
    """A generator that ignores its noise and a linear discriminator, so that nothing is random."""

    def setUp(self):
        super().setUp()
        self.x, self.owners = self.normal(11, 2), np.repeat([0, 1], [3, 8])
        self.save(x=self.x, client=self.owners)
        (self.folder / "point.sheaf").write_text(
            "(weights: <centre=float32[2]>, x: float32[?,2] -> zeros_like(x) + weights.centre)")
        self.model = {"generator": {"input": [2], "program": "point.sheaf"},
                      "discriminator": {"input": [2], "layers": [dense(1, use_bias=False)]}}
        self.job = {
            "rounds": 3,
            "data": {"train": {"format": "npz", "path": "data.npz"}},
            "model": self.model,
            "algorithm": {"name": "gan"},
            "client": {"optimizer": optimizer("sgd", 0.02), "batch_size": 3, "shuffle": False},
            "server": {"generator": {"optimizer": optimizer("sgd", 0.1), "steps": 2,
                                     "batch_size": 5}},
        }
        self.first = {CENTRE: self.normal(2), KERNEL: self.normal(2, 1)}
        self.start_from(self.first)

    def save(self, **arrays):
        np.savez(self.folder / "data.npz", **arrays)

    def batches(self, client):
        rows = self.x[self.owners == client]
        return [rows[start:start + 3] for start in range(0, len(rows), 3)]

    def results(self):
        self.train()
        return ((self.folder / "out/model.safetensors").read_bytes(),
                [line | {"seconds": 0} for line in self.metrics()])

    def loss(self, side, text, **options):
        (self.folder / f"{side}.sheaf").write_text(text)
        self.model[side]["loss"] = {"program": f"{side}.sheaf", "options": options}

    def use_layers(self, width, *middle):
        del self.model["weights"]
        self.model["generator"] = {"input": [2], "layers": [
            dense(width, "relu"), *middle, dense(width, "relu"), dense(2)]}
        self.model["discriminator"]["layers"] = [dense(width, "relu")] * 2 + [dense(1)]


def slope(kernel, centre, real):
    norm = np.linalg.norm(kernel)
    return centre - real.mean(0) + 20 * (norm - 1) * kernel / norm


class Rounds(GanTest):
    def test_fedavg(self):
        found = self.train()
        centre, kernel = self.first[CENTRE], self.first[KERNEL][:, 0]
        for number, line in enumerate(self.metrics(), 1):
            trained = [kernel, kernel]
            for client in 0, 1:
                for real in self.batches(client):
                    trained[client] = trained[client] - 0.02 * slope(trained[client], centre, real)
            before, kernel = kernel, np.average(trained, 0, [3, 8])
            loss = -kernel @ (centre + 0.05 * kernel)
            centre = centre + 2 * 0.1 * kernel
            generator, discriminator = line["generator"], line["discriminator"]
            self.assertEqual((generator["rounds"], generator["examples"],
                              discriminator["examples"]),
                             (number, 10 * number, 11 * number))
            np.testing.assert_allclose(
                [generator["loss"], generator["weight_change"], discriminator["weight_change"]],
                [loss, 0.2 * np.linalg.norm(kernel), np.linalg.norm(kernel - before)], rtol=1e-3)
        self.assert_weights(found, {CENTRE: centre, KERNEL: kernel[:, None]})

    def test_fedadam(self):
        self.job["algorithm"]["variant"] = "fedadam"
        self.job["client"]["optimizer"] = optimizer("adam", 0.05)
        self.job["server"]["generator"]["optimizer"] = optimizer("adam", 0.1)
        centre, kernel = self.first[CENTRE], self.first[KERNEL][:, 0]
        shared = own = (0, np.zeros(2), np.zeros(2))
        for _ in range(3):
            trained, states = [kernel, kernel], [shared, shared]
            for client in 0, 1:
                for real in self.batches(client):
                    gradient = slope(trained[client], centre, real)
                    step, states[client] = adam(states[client], gradient, 0.05)
                    trained[client] = trained[client] - step
            kernel = np.average(trained, 0, [3, 8])
            steps, *moments = (np.average(part, 0, [3, 8]) for part in zip(*states))
            shared = (round(steps), *moments)
            for _ in range(2):
                step, own = adam(own, -kernel, 0.1)
                centre = centre - step
        self.assert_weights(self.train(), {CENTRE: centre, KERNEL: kernel[:, None]})

    def test_the_penalty_of_a_curved_discriminator(self):
        """Real and fake samples coincide, so the penalty is all of the loss."""
        point, head = self.first[CENTRE], "discriminator/dense_1/kernel"
        self.save(x=np.tile(point, (3, 1)), client=[0] * 3)
        self.model["discriminator"]["layers"] = [dense(3, "tanh", use_bias=False),
                                                 dense(1, use_bias=False)]
        first = self.first | {KERNEL: self.normal(2, 3), head: self.normal(3, 1)}
        self.start_from(first)
        self.model["penalty"], self.job["rounds"] = 3, 1
        found = self.train()

        def penalty(kernel):
            gradient = kernel @ (first[head][:, 0] / np.cosh(point @ kernel) ** 2)
            return 3 * (np.linalg.norm(gradient) - 1) ** 2
        nudges = 1e-6 * np.eye(6).reshape(6, 2, 3)
        slopes = [(penalty(first[KERNEL] + by) - penalty(first[KERNEL] - by)) / 2e-6
                  for by in nudges]
        np.testing.assert_allclose((first[KERNEL] - found[KERNEL]).ravel() / 0.02, slopes,
                                   atol=1e-3)
        self.assertAlmostEqual(self.metrics()[0]["train"]["loss"], penalty(first[KERNEL]), 4)

    def test_own_losses(self):
        self.job["rounds"], self.job["client"]["batch_size"] = 1, 8
        self.loss("discriminator", """(real: Samples, fake: Samples ->
            mean(square(discriminator(real) - 1))
            + cast(size(fake, 0) - size(real, 0), float32))""")
        self.loss("generator", "(fake: Samples -> options.scale * mean(sum(square(fake), 1)))",
                  scale=2)
        kernel = self.first[KERNEL]
        self.assert_weights(self.train(), {
            CENTRE: self.first[CENTRE] * 0.6**2,
            KERNEL: kernel - 0.02 * 2 * self.x.T @ (self.x @ kernel - 1) / 11})
        self.assertAlmostEqual(self.metrics()[0]["train"]["loss"],
                               np.square(self.x @ kernel - 1).mean(), 4)

    def test_a_round_without_clients_changes_and_counts_nothing(self):
        self.save(x=self.x * np.nan, client=self.owners)
        self.assert_weights(self.train(), self.first)
        line = self.metrics()[-1]
        self.assertEqual((line["dropped"], line["generator"]["rounds"],
                          line["generator"]["examples"]),
                         (2, 0, 0))
        self.assertEqual(line["discriminator"], {"examples": 0, "weight_change": 0})

    def test_under_dp_no_real_example_is_counted(self):
        self.job |= {"aggregator": [DP | {"clip": 1e-3}],
                     "cohort": {"size": 1, "sampling": "poisson"}}
        self.train()
        for line in self.metrics():
            self.assertEqual(list(line["discriminator"]), ["weight_change"])
            self.assertTrue(0 < line["discriminator"]["weight_change"] < 0.02)
        self.assertEqual(line["generator"]["rounds"], 3)
        self.job["algorithm"]["variant"] = "fedadam"
        self.assert_refused(self.attempt(), "algorithm.variant", "without noise")

    def test_clients_may_use_dp_sgd_or_an_update_of_their_own(self):
        self.use_layers(4)
        expected = self.train()
        (self.folder / "own.sheaf").write_text("""(weights: Weights, examples: Row*, seed: int64 ->
            let done = train(weights, examples, seed)
            in <update=done.weights - weights, totals=done.totals, metrics=<one=1>>)""")
        self.assert_weights(self.train("--set", 'client.update={"program": "own.sheaf"}'), expected)
        self.assertEqual(self.metrics()[0]["client"], {"one": 1})
        self.job["client"]["dp"] = {"clip": 1, "noise_multiplier": 1, "delta": 1e-5,
                                    "sampling_rate": 0.5}
        self.train()
        line = self.metrics()[-1]
        self.assertEqual(list(line["discriminator"]), ["weight_change"])
        self.assertGreater(min(line["epsilon"], line["generator"]["weight_change"]), 0)

    def test_emitted_and_resumed_runs_have_the_same_bits(self):
        self.use_layers(4, layer("batch_normalization"))
        self.job["client"]["optimizer"] = optimizer("yogi", 0.01)
        self.job["server"]["generator"]["optimizer"] = optimizer("adagrad", 0.1)
        self.job["data"]["test"] = self.job["data"]["train"]
        for variant in "fedavg", "fedadam":
            self.job["algorithm"] = {"name": "gan", "variant": variant}
            expected = self.results()
            early = self.train("--set", "rounds=1", "--threads", 1)
            self.assertTrue(early["generator/batch_normalization_1/moving_mean"].any())
            self.assertEqual(self.command("train", "--out", "out", "--resume").returncode, 0)
            self.assertEqual((self.folder / "out/model.safetensors").read_bytes(), expected[0])
            (self.folder / "round.sheaf").write_text(self.command("train", "--emit").stdout)
            self.job["algorithm"] = {"program": "round.sheaf"}
            self.assertEqual(self.results(), expected)

    def test_refusals(self):
        (self.folder / "bad.sheaf").write_text("(real: Samples, fake: Samples -> real - fake)")
        for setting, parts in {
            'algorithm={"name": "fedavg"}': ["algorithm", "the model is a GAN"],
            "server={}": ["server.generator", "a GAN needs this"],
            "model.discriminator.input=[3]": ["gives float32[2]", "takes float32[3]"],
            'client.personal=["discriminator"]': ["no layer can be personal"],
            'model.generator.loss={"program": "bad.sheaf"}':
                ["model.generator.loss", "bad.sheaf", "among fake, seed; found real"],
            'model.discriminator.loss={"program": "bad.sheaf"}':
                ["bad.sheaf", "expected float32, found float32[?,2]"],
        }.items():
            with self.subTest(setting):
                self.assert_refused(self.attempt("--set", setting), *parts)
        self.job = self.job | {"model": {
            "input": [2], "layers": [dense(1)], "loss": "mean_squared_error"}}
        self.save(x=self.x, y=self.x[:, 0], client=self.owners)
        self.assert_refused(self.attempt(), "the model is no GAN")


class Mixture(GanTest):
    CENTRES = np.array([[-1, -1], [1, -1], [0, 1]])
    SHARES = [0.5, 0.3, 0.2]

    def sample(self, count):
        np.save(self.folder / "noise.npy", self.normal(count, 2))
        result = self.command("predict", "--weights", "out/model.safetensors",
                              "--input", "noise.npy")
        self.assertEqual(result.returncode, 0, result.stderr)
        return np.array(list(map(json.loads, result.stdout.splitlines())))

    def test_samples_are_in_the_units_of_the_data(self):
        self.job["rounds"], self.job["data"]["divide_by"] = 0, 8
        self.train()
        np.testing.assert_allclose(self.sample(3), [8 * self.first[CENTRE]] * 3, rtol=1e-6)

    def test_the_example_draws_a_picture(self):
        shutil.copytree(ROOT / "examples" / "gan", self.folder, dirs_exist_ok=True)
        self.save(x=self.rng.integers(256, size=(6, 28, 28), dtype=np.uint8), client=[0, 1] * 3)
        example = json.loads((self.folder / "fashion-mnist.json").read_text())
        self.job = example | {"rounds": 2, "data": self.job["data"] | {"divide_by": 255},
                              "cohort": {"size": 2}}
        for side in "generator", "discriminator":
            self.job["model"][side]["loss"] = {"program": f"hinge_{side}.sheaf"}
        self.train()
        subprocess.run([sys.executable, "draw.py", "job.json", "out/model.safetensors", "out.png",
                        "--sheaf", SHEAF], cwd=self.folder, check=True)
        png = (self.folder / "out.png").read_bytes()
        width, height = struct.unpack(">II", png[16:24])
        pixels = np.frombuffer(zlib.decompress(png[png.index(b"IDAT") + 4:]), np.uint8)
        self.assertEqual((width, height, pixels.size), (448, 224, 449 * 224))
        self.assertAlmostEqual(pixels.mean(), 127, delta=30)

    @unittest.skipIf(SANITIZED, "it takes thousands of steps")
    def test_it_learns_the_modes_and_their_shares(self):
        modes = self.rng.permutation(np.repeat([0, 1, 2], [640, 384, 256]))
        self.save(x=self.CENTRES[modes] + 0.1 * self.normal(1280, 2), client=np.arange(1280) % 4)
        self.use_layers(32)
        self.model["penalty"] = 0.3
        rate = {"schedule": "cosine", "initial": 0.01, "decay_rounds": 1200}
        each = {"optimizer": optimizer("adam", rate, beta_1=0.5, beta_2=0.9)}
        self.job |= {"rounds": 1200, "algorithm": {"name": "gan", "variant": "fedadam"},
                     "client": each | {"batch_size": 64},
                     "server": {"generator": each | {"batch_size": 256}}}
        self.train()
        samples = self.sample(2000)
        distances = np.linalg.norm(samples[:, None] - self.CENTRES, axis=2)
        near = distances < 0.4
        np.testing.assert_allclose(near.mean(0), self.SHARES, atol=0.06)
        self.assertGreater(near.any(1).mean(), 0.9)
        for centre, members in zip(self.CENTRES, near.T):
            np.testing.assert_allclose(samples[members].mean(0), centre, atol=0.15)


if __name__ == "__main__":
    unittest.main()
