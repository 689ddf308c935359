"""A model that cannot learn is refused, and one that only looks like it is not."""

import numpy as np

from jobs import JobTest, layer

BINARY, SPARSE = "binary_crossentropy", "sparse_categorical_crossentropy"


def dense(units, activation=None, **options):
    return layer("dense", units=units, activation=activation, **options)


def zeros(units, activation=None, **options):
    return dense(units, activation, kernel_initializer="zeros", **options)


class LearnableTest(JobTest):
    def use(self, loss, layers):
        self.model.update(loss=loss, layers=layers)
        self.write_data(y=self.y % 2)

    def test_refusals_name_the_place(self):
        for loss, layers, *parts in [
                (BINARY, [dense(1, "softmax")], "layers[0]", "softmax over one unit", "sigmoid"),
                (SPARSE, [dense(1), layer("softmax"), dense(2)], "layers[1]", "softmax over one"),
                (SPARSE, [dense(1), layer("layer_normalization"), dense(2)], "layers[1]", "axis"),
                (SPARSE, [layer("group_normalization", groups=-1), dense(2)], "fewer groups"),
                (SPARSE, [dense(2, "softmax"), layer("softmax")], "layers[0]", "again"),
                (BINARY, [dense(1, "sigmoid"), layer("dropout", rate=0.1)], "layers[0]", "again"),
                (BINARY, [dense(1, "relu")], "layers[0]", "below 0.5"),
                (SPARSE, [zeros(3, "relu"), dense(2)], "layers[0]", "kernel_initializer"),
                (SPARSE, [zeros(3, "tanh"), dense(3), zeros(2)], "layers[0]", "a later layer"),
                (SPARSE, [dense(3), zeros(2, trainable=False)], "layers[1]", "not trainable"),
                (SPARSE, [dense(2, trainable=False)], "no tensor is trainable")]:
            with self.subTest(layers):
                self.use(loss, layers)
                result = self.attempt()
                self.assertEqual(result.returncode, 2)
                self.assertEqual(list(self.folder.glob("out/*")), [])
                self.assert_refused(self.command("inspect"), "job.json: model", *parts)
                for part in parts:
                    self.assertIn(part, result.stderr)

    def test_one_output_and_batches_of_one_row(self):
        self.use(SPARSE, [dense(1)])
        self.assert_refused(self.command("train", "--emit"), "model.loss", BINARY)
        self.use(SPARSE, [layer("batch_normalization"), dense(2)])
        self.job["client"]["batch_size"] = 1
        self.assert_refused(self.command("train", "--emit"), "layers[0]", "client.batch_size")

    def test_the_last_step_of_a_program(self):
        (self.folder / "net.sheaf").write_text(
            "(weights: <k=float32[4,3]>, x: float32[?,4] -> softmax(matmul(x, weights.k)))")
        self.job["model"] = {"input": [4], "program": "net.sheaf", "loss": SPARSE}
        self.assert_refused(self.command("inspect"), "model.program", "softmax again")

    def test_what_can_learn_does(self):
        self.job["rounds"] = 5
        self.job["client"]["optimizer"]["learning_rate"] = 0.1
        for loss, layers in [
                (SPARSE, [zeros(2, "softmax")]),
                (SPARSE, [zeros(3, "tanh"), dense(2)]),
                (SPARSE, [zeros(3, "sigmoid"), zeros(2)]),
                (SPARSE, [zeros(3, "relu", bias_initializer="ones"), dense(2)]),
                (SPARSE, [dense(3, "relu"), zeros(2, "log_softmax")]),
                (SPARSE, [dense(2, "sigmoid")]),
                (BINARY, [dense(3, "softmax"), dense(1, "sigmoid")]),
                ("mean_squared_error", [dense(1, "softplus")])]:
            with self.subTest(layers):
                self.use(loss, layers)
                self.train()
                lines = self.metrics()
                self.assertLess(lines[-1]["test"]["loss"], lines[0]["test"]["loss"])

    def test_weights_from_a_file_take_the_place_of_zeros(self):
        self.use(SPARSE, [zeros(2, "relu", use_bias=False)])
        start = self.normal(4, 2)
        self.start_from({"dense_0/kernel": start})
        self.assertFalse(np.array_equal(self.train()["dense_0/kernel"], start))
