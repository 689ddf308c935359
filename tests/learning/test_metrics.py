"""A model's metrics, against their definitions worked out over all the labels at once."""

import json
import unittest

import numpy as np

from jobs import JobTest, layer

SPARSE, BINARY = "sparse_categorical_crossentropy", "binary_crossentropy"
ALWAYS = ["examples", "loss", "accuracy"]
COUNTED = ALWAYS + ["majority_share", "precision", "recall", "f1"]
ALL = ["precision", "recall", "f1", "auc", "confusion_matrix"]

MEANS = """(output: Output, y: Labels ->
  <top=any(equal(slice(argsort(-output), [0, 0], [-1, options.k]), expand_dims(y, 1)), 1)>)"""
SUMS = """<
  next=(output: Output, y: Labels, mask: Mask ->
    <n=sum(cast(mask, int32)), squares=sum(where(mask, square(output - y), 0))>),
  conclude=(totals: <n=int64, squares=float64> ->
    <rmse=sqrt(totals.squares / cast(totals.n, float64))>)>"""


def expected_of(columns):
    """Means over (labels, answers, scores) for each yes-or-no question."""
    rows, areas = [], []
    for labels, answers, scores in columns:
        hits = (labels & answers).sum()
        rows.append([hits / max(1, answers.sum()), hits / max(1, labels.sum()),
                     2 * hits / max(1, labels.sum() + answers.sum())])
        if labels.any() and not labels.all():
            areas.append((1 + np.sign(scores[labels, None] - scores[~labels]).mean()) / 2)
    return dict(zip(["precision", "recall", "f1"], np.mean(rows, 0)), auc=np.mean(areas))


def matrix_of(labels, answers, count):
    return np.bincount(labels * count + answers, minlength=count ** 2).reshape(count, -1).tolist()


def of_classes(z, y):
    count, picks = z.shape[-1], z.argmax(-1)
    logs = z - np.logaddexp.reduce(z, -1, keepdims=True)
    classes = [1] if count == 2 else np.union1d(y, picks)
    return expected_of((y == c, picks == c, logs[:, c]) for c in classes) | {
        "accuracy": (picks == y).mean(), "majority_share": np.bincount(y).max() / len(y),
        "perplexity": np.exp(-logs[np.arange(len(y)), y].mean()),
        "confusion_matrix": matrix_of(y, picks, count)}


class MetricsTest(JobTest):
    """The model's outputs are its inputs, and it does not learn."""

    def use(self, *shape, loss=SPARSE, rows=300):
        count = shape[-1]
        self.model |= {"input": shape, "loss": {"name": loss, "ignore_label": -1},
                       "layers": [layer("dense", units=count, name="d", use_bias=False)]}
        self.start_from({"d/kernel": np.eye(count, dtype=np.float32)})
        self.job["client"] |= {"batch_size": 7, "optimizer": {"name": "sgd", "learning_rate": 0}}
        self.job["data"]["partition"]["clients"] = 5
        self.x = 2 * self.normal(rows, *shape)
        noisy = self.x + 2 * self.normal(rows, *shape)
        self.y = noisy.argmax(-1) if loss == SPARSE else (noisy > 1).astype(int)
        self.y[self.rng.random(self.y.shape) < 0.2] = -1
        self.write_data()

    def line(self, *options):
        self.train(*options)
        return self.metrics()[-1]

    def assert_metrics(self, found, expected):
        self.assertLess(found["auc_error"], 0.002)
        self.assertAlmostEqual(found["auc"], expected.pop("auc"), delta=found["auc_error"] + 1e-7)
        for name, value in expected.items():
            np.testing.assert_allclose(found[name], value, rtol=1e-5, err_msg=name)

    def use_program(self, text, **keys):
        (self.folder / "metrics.sheaf").write_text(text)
        self.model["metrics"] = {"program": "metrics.sheaf"} | keys

    def test_classes(self):
        self.model["metrics"] = ALL + ["perplexity"]
        for shape in [[2], [3, 2], [5], [3, 5]]:
            with self.subTest(shape):
                self.use(*shape)
                if shape[-1] > 2:  # class 3 is only ever predicted, and class 4 not even that
                    self.x[..., 4], self.y[self.y > 2] = -30, 0
                    self.write_data()
                line, real = self.line(), self.y != -1
                for part in "train", "test":
                    self.assert_metrics(line[part], of_classes(self.x[real], self.y[real]))

    def test_one_or_more_binary_outputs(self):
        self.model["metrics"] = ALL
        for count in 1, 3:
            with self.subTest(count):
                self.use(count, loss=BINARY)
                columns = [(y[y != -1] == 1, z[y != -1] > 0, z[y != -1])
                           for y, z in zip(self.y.T, self.x.T)]
                matrices = [matrix_of(y, answers, 2) for y, answers, _ in columns]
                most = sum(max(y.sum(), (~y).sum()) for y, _, _ in columns)
                self.assert_metrics(self.line()["test"], expected_of(columns) | {
                    "confusion_matrix": matrices if count > 1 else matrices[0],
                    "majority_share": most / (self.y != -1).sum()})

    def test_auc_of_extreme_tied_and_one_sided_scores(self):
        self.use(1, loss=BINARY)
        for x, y, auc, error in [([20, 21, -3e38, 3e38], [0, 1, 0, 1], 1, 0),
                                 ([1] * 4, [0, 1, 0, 1], 0.5, 0.5),
                                 ([1, 2, 3, 4], [1] * 4, "NaN", "NaN")]:
            self.write_data(x=np.float32(x * 2)[:, None], y=np.array(y * 2))
            test = self.line()["test"]
            self.assertEqual((test["auc"], test["auc_error"]), (auc, error))

    def test_counts_do_not_depend_on_how_rows_are_divided(self):
        self.use(4)
        self.model["metrics"] = ALL
        whole = self.line()["test"]
        for clients, threads in (1, "1"), (13, "3"):
            self.job["data"]["partition"] = {"kind": "iid", "clients": clients}
            train = self.line("--threads", threads)["train"]
            self.assertEqual([train[name] for name in ALL], [whole[name] for name in ALL])

    def test_defaults(self):
        for shape, loss, names in [
            ([1], BINARY, COUNTED + ["auc", "auc_error", "confusion_matrix"]),
            ([3], BINARY, COUNTED),
            ([20], SPARSE, COUNTED + ["confusion_matrix"]),
            ([2, 21], SPARSE, COUNTED + ["perplexity"]),
            ([1], "mean_squared_error", ALWAYS[:2]),
        ]:
            with self.subTest(shape):
                self.use(*shape, loss=loss)
                line = self.line()
                self.assertEqual((list(line["train"]), list(line["test"])), (names[:3], names))
                printed = self.command("eval", "--weights", "out/model.safetensors").stdout
                self.assertEqual(json.loads(printed), line["test"])
        self.use(2)
        self.assertEqual(list(self.line("--set", "model.metrics=[]")["test"]), ALWAYS)

    def test_each_client_has_all_but_the_matrix(self):
        self.use(3)
        self.job["data"]["test"] = {"fraction": 0.3}
        self.job |= {"client_metrics": True, "evaluation": {"by_client": True}}
        line = self.line()
        self.assertIn("confusion_matrix", line["test"])
        self.assertEqual(list(line["per_client_test"][0]), ["id"] + COUNTED)

    def test_a_private_job_releases_nothing_new(self):
        self.use(2)
        self.job["client"]["dp"] = {"clip": 1, "noise_multiplier": 1, "sampling_rate": 0.5,
                                    "delta": 1e-5}
        self.train()
        printed = self.command("eval", "--weights", "out/model.safetensors").stdout
        self.assertEqual(list(json.loads(printed)), ALWAYS)
        (self.folder / "top.sheaf").write_text(MEANS)
        self.model["metrics"] = ["auc", {"program": "top.sheaf", "options": {"k": 1}}]
        self.assertEqual(sorted(self.line()), ["epsilon", "privacy", "round"])
        self.assertNotIn("AUC", (self.folder / "out/report.html").read_text())
        line = self.line("--set", "data.public_test=true")
        self.assertEqual(sorted(line), ["epsilon", "privacy", "round", "test"])
        self.assertEqual(line["test"]["top"], line["test"]["accuracy"])

    def test_a_run_resumes_with_other_metrics(self):
        self.use(3)
        self.model["metrics"] = []
        self.train()
        self.model["metrics"] = ["auc", "confusion_matrix"]
        result = self.command("train", "--out", "out", "--resume", "--set", "rounds=2")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(["auc" in line["test"] for line in self.metrics()], [False, True])
        page, test = (self.folder / "out/report.html").read_text(), self.metrics()[1]["test"]
        self.assertIn(f"majority {100 * test['majority_share']:.4g}%", page)
        self.assertEqual(page.count("style='--share:"), 9)
        self.assertNotIn("confusion_matrix[", page)
        self.assertRegex(page, r"<h3>Time per round</h3>.*?<b>[\d.]+ m?s</b>")

    def test_a_program_of_means(self):
        self.use(5)
        self.use_program(MEANS, options={"k": 2})
        line, real = self.line(), self.y != -1
        top = (np.argsort(-self.x)[:, :2] == self.y[:, None]).any(1)[real].mean()
        np.testing.assert_allclose([line["train"]["top"], line["test"]["top"]], top, rtol=1e-6)

    def test_a_program_of_sums(self):
        self.use(2, loss="mean_squared_error")
        self.use_program(SUMS)
        self.assertAlmostEqual(self.line()["test"]["rmse"],
                               np.sqrt(((self.x - self.y)[self.y != -1] ** 2).mean()), 5)

    def test_bad_metrics(self):
        self.use(2, loss=BINARY)
        for text, *words in [
            ("(y: Labels -> y)", "model.metrics", "metrics.sheaf", "a struct of named numbers"),
            ("(y: Labels -> <loss=y>)", "the name loss is taken"),
            ("(y: Labels -> <a=mean(y)>)", "would count in a", "mask"),
            ("(y: Labels -> <a=<b=y>>)", "for each label"),
            (SUMS.replace("n=int64", "n=int32"), "conclude", "totals", "int64"),
            (SUMS.replace("squares=sum", "squares="), "squares", "known sizes"),
        ]:
            with self.subTest(text):
                self.use_program(text)
                self.assert_refused(self.attempt(), *words)
        for loss, units, name, *words in [(BINARY, 2, "f2", "model.metrics[0]", "f1"),
                                          (BINARY, 2, "perplexity", SPARSE),
                                          ("mean_squared_error", 2, "auc", "needs classes"),
                                          (SPARSE, 10000, "auc", "at most 1024"),
                                          (SPARSE, 10000, "confusion_matrix", "10000")]:
            with self.subTest(name):
                self.model |= {"loss": loss, "metrics": [name],
                               "layers": [layer("dense", units=units)]}
                self.assert_refused(self.attempt(), *words)


if __name__ == "__main__":
    unittest.main()
