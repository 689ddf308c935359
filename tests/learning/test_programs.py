"""A job's own parts in the notation: client updates, stages and whole rounds."""

import json
import re
import shutil
import unittest

import numpy as np

from jobs import JobTest, layer
from support import ROOT, read_safetensors

EXAMPLES = ROOT / "examples" / "algorithms"
KERNEL, BIAS = "dense_0/kernel", "dense_0/bias"
DP = {"name": "dp", "clip": 1, "noise_multiplier": 1, "delta": 1e-5}


def gradient(weights, x, y):
    odds = np.exp(x @ weights[KERNEL] + weights[BIAS])
    error = (odds / odds.sum(1, keepdims=True) - np.eye(3)[y]) / len(y)
    return {KERNEL: x.T @ error, BIAS: error.sum(0)}


def flat(tensors):
    return np.concatenate([tensors[KERNEL].ravel(), tensors[BIAS]])


class ProgramTest(JobTest):
    """Six clients of five examples each, who start from known weights."""

    def setUp(self):
        super().setUp()
        self.x, self.y = self.normal(30, 4), np.arange(30) % 3
        self.write_data()
        self.job["data"]["partition"]["clients"] = 6
        self.first = {KERNEL: self.normal(4, 3), BIAS: self.normal(3)}
        self.start_from(self.first)
        shutil.copytree(EXAMPLES, self.folder, dirs_exist_ok=True)

    def part(self, text, name="own", **options):
        (self.folder / f"{name}.sheaf").write_text(text)
        return {"program": f"{name}.sheaf", "options": options}

    def share(self, client):
        return self.x[5 * client:5 * client + 5], self.y[5 * client:5 * client + 5]

    def updates(self, weights):
        """Those of the built-in client, as rows."""
        return np.array([-flat(gradient(weights, *self.share(client))) for client in range(6)])

    def assert_moved_by(self, found, change):
        np.testing.assert_allclose(flat(found), flat(self.first) + change, rtol=1e-4, atol=2e-5)

    def results(self):
        return ((self.folder / "out/model.safetensors").read_bytes(),
                [line | {"seconds": 0} for line in self.metrics()])

    def run_of(self):
        self.train()
        return self.results()

    def use_other_model(self, *middle):
        del self.model["weights"]
        self.model["layers"] = [layer("dense", units=5), *middle, layer("dense", units=3)]

    def refused(self, *parts):
        self.assert_refused(self.attempt(), *parts)


class ClientUpdate(ProgramTest):
    def setUp(self):
        super().setUp()
        self.client = self.job["client"]

    def test_sign_sgd_keeps_each_clients_average(self):
        del self.client["optimizer"]
        self.client |= {"batch_size": 3, "epochs": 2, "update": {
            "program": "sign_sgd.sheaf", "options": {"learning_rate": 0.05, "momentum": 0.9}}}
        self.job |= {"rounds": 4, "cohort": {"size": 4, "sampling": "round_robin"}}
        found = self.train()
        weights, averages = self.first, [{KERNEL: 0, BIAS: 0} for _ in range(6)]
        for number, line in enumerate(self.metrics()):
            trained = []
            for client in np.arange(4 * number, 4 * number + 4) % 6:
                own, average, (x, y) = dict(weights), averages[client], self.share(client)
                for rows in [slice(0, 3), slice(3, 5)] * 2:
                    for name, slope in gradient(own, x[rows], y[rows]).items():
                        average[name] = 0.9 * average[name] + 0.1 * slope
                        own[name] = own[name] - 0.05 * np.sign(average[name])
                trained.append(own)
            norms = [np.linalg.norm(flat(own) - flat(weights)) for own in trained]
            self.assertAlmostEqual(line["client"]["update_norm"], np.mean(norms), 5)
            self.assertEqual(line["train"]["examples"], 40)
            weights = {name: np.mean([own[name] for own in trained], 0) for name in weights}
        self.assert_weights(found, weights)

    def test_train_is_the_built_in_client(self):
        self.client |= {"batch_size": 2, "shuffle": True}
        self.job["rounds"] = 2
        expected = self.run_of()
        self.client["update"] = self.part("""(seed: int64, examples: Row*, weights: Weights ->
            let done = train(weights, examples, seed)
            in <totals=done.totals, update=done.weights - weights>)""")
        self.assertEqual(self.run_of(), expected)

    def test_sheaf_finds_the_totals_and_statistics_that_a_program_leaves_out(self):
        self.use_other_model(layer("batch_normalization"))
        self.client["optimizer"]["learning_rate"] = 0
        expected = self.run_of()
        self.client["update"] = self.part("(weights: Weights -> zeros(Weights))")
        self.assertEqual(self.run_of(), expected)
        self.assertTrue(self.train()["batch_normalization_1/moving_mean"].any())

    def test_start_round_seed_and_options(self):
        self.job["rounds"] = 3
        self.client["update"] = self.part("""
            <start=(weights: Weights -> <visits=options.first.visits, anchor=weights>),
             next=(state: <visits=int32, anchor=Weights>, round: Round, id: int64, seed: int64 ->
               <update=state.anchor * options.rate,
                state=<visits=state.visits + 1, anchor=state.anchor>,
                metrics=<visits=state.visits, round=round.number, id=id, on=options.on,
                         list=options.list, draw=random_uniform(seed, [1]),
                         odd=cast(id, float32) / cast(id, float32)>>)>""",
                                          first={"visits": 7}, rate=2, on=True, list=[1.5, 2])
        self.assert_moved_by(self.train(), 6 * flat(self.first))
        found = [line["client"] for line in self.metrics()]
        self.assertEqual(len({line.pop("draw")[0] for line in found}), 3)
        self.assertEqual(found, [{"visits": 7 + i, "round": 1 + i, "id": 2.5, "on": 1,
                                  "list": [1.5, 2], "odd": 1} for i in range(3)])
        self.assertEqual(self.metrics()[0]["dropped"], 0)

    def test_personal_layers_take_their_part_of_the_update(self):
        self.use_other_model()
        self.job["rounds"] = 2
        self.client["personal"] = ["dense_1"]
        expected = self.train()
        self.client["update"] = self.part("""(weights: Weights, examples: Row*, seed: int64 ->
            train(weights, examples, seed).weights - weights)""")
        self.assert_weights(self.train(), expected)

    def test_under_dp_metrics_stay_with_the_clients(self):
        self.job |= {"cohort": {"size": 3, "sampling": "poisson"}, "aggregator": [
            self.part("(update: Weights -> <update=update, metrics=<secret=1>>)", "stage"), DP]}
        self.client["update"] = self.part(
            "(weights: Weights -> <update=weights, metrics=<secret=1>>)")
        self.train()
        self.assertNotIn("secret", json.dumps(self.metrics()))

    def test_wrong_signatures(self):
        for text, parts in {
            "(weight: Weights, seed: int64 -> weight)": ["among weights, ex", "found weight"],
            "(state: int32 -> zeros(Weights))": ["unnamed or never used"],
            "(w: Weights -> w)": ["expected parameters among", "found w"],
            "(weights: Weights, seed: int32 -> weights)": ["seed: expected int64, found int32"],
            "(weights: Weights -> 1.5)": ["update: expected <dense_0/kernel=", "found float32"],
            "(weights: Weights -> <update=weights, metric=1>)": ["totals, metrics; found metric"],
            "(weights: Weights, state: int32 -> weights)": ["the field state"],
            "(weights: Weights, state: int32[?] -> weights)": ["known sizes, found int32[?]"],
            "(weights: Weights, state: int32 -> <update=weights, state=1.0>)":
                ["state: expected int32, found float32"],
            "(weights: Weights -> <update=weights, metrics=<1>>)": ["named numbers", "<int32>"],
            "<start=1, next=(weights: Weights -> weights)>": ["the parameter state"],
            "<start=1, next=(state: bool -> <update=zeros(Weights), state=state>)>":
                ["start: expected bool, found int32"],
            "3": ["expected a function", "found int32"],
        }.items():
            with self.subTest(text):
                self.client["update"] = self.part(text)
                self.refused("client.update", "own.sheaf", *parts)

    def test_errors_in_the_text_have_their_line(self):
        for text, cause in {
            "(weights: Weight -> weights)": "1:11: unknown type Weight; did you mean Weights?",
            "(weights: Weights ->\n weights * options.rat)": '2:20: client.update.options has no '
                                                             '"rat"; it has "rate"',
            "(weights: Weights -> weights *\n grad((x: float32 -> while_loop(3, x,"
            "(y: float32 -> less(y, 1)), (y: float32 -> y * y))))(options.rate))": "own.sheaf:2:2",
        }.items():
            self.client["update"] = self.part(text, rate=0.5)
            result = self.attempt()
            self.assertEqual(result.returncode, 2)
            self.assertIn(cause, result.stderr)

    def test_refusals(self):
        self.client["update"] = self.part("(weights: Weights -> weights * options.rate)",
                                          rate=1, rte=2)
        self.refused('client.update.options: unknown key "rte"', 'did you mean "rate"?')
        self.job["algorithm"] = {"name": "scaffold"}
        self.refused("scaffold has a client update of its own")
        self.client["update"] = {"program": "missing.sheaf"}
        self.refused("client.update.program", "missing.sheaf")
        self.client["update"] = None
        self.job["algorithm"]["program"] = "fedavgm.sheaf"
        self.refused("algorithm", '"name" of a built-in part or a "program", found both')


class Stages(ProgramTest):
    KRUM = {"program": "krum.sheaf", "options": {"attackers": 1}}

    def test_krum_passes_over_attackers(self):
        self.x[:5] *= 1e25
        self.x[5:10] = np.nan
        self.write_data()
        self.job["aggregator"] = [self.KRUM]
        found = self.train()
        with np.errstate(all="ignore"):
            honest = self.updates(self.first)[2:]
        distances = np.sort(np.square(honest[:, None] - honest).sum(2))
        scores = distances[:, 1:3].sum(1)
        self.assert_moved_by(found, honest[scores.argmin()])
        line, = self.metrics()
        self.assertEqual((line["dropped"], line["aggregator"]["krum"]["chosen"]),
                         (1, 2 + scores.argmin()))
        self.assertAlmostEqual(line["aggregator"]["krum"]["score"], scores.min(), 4)

    def test_a_stage_at_the_clients_keeps_state_at_the_server(self):
        self.job |= {"rounds": 3, "aggregator": [
            {"program": "centered_clipping.sheaf", "options": {"radius": 1}}]}
        found, moved, centre = self.train(), 0, 0
        for line in self.metrics():
            now = flat(self.first) + moved
            apart = self.updates({KERNEL: now[:12].reshape(4, 3), BIAS: now[12:]}) - centre
            norms = np.linalg.norm(apart, axis=1, keepdims=True)
            centre = centre + (apart / np.maximum(norms, 1)).mean(0)
            moved = moved + centre
            self.assertAlmostEqual(line["aggregator"]["centered_clipping"]["clipped"],
                                   (norms > 1).mean(), 6)
        self.assert_moved_by(found, moved)

    def test_a_stage_may_drop_clients(self):
        self.job["aggregator"] = [self.part("""(update: Weights, id: int64 ->
            <update=update / cast(id, float32), keep=less(id, 3), metrics=<id=id>>)""")]
        updates = self.updates(self.first)
        self.assert_moved_by(self.train(), (updates[1] + updates[2] / 2) / 2)
        line, = self.metrics()
        self.assertEqual((line["dropped"], line["aggregator"]), (4, {"own": {"id": 1.5}}))

    def test_a_round_in_which_a_stage_drops_everyone_says_so(self):
        self.job["aggregator"] = [self.part("(update: Weights -> <update=update, keep=false>)")]
        self.assert_moved_by(self.train(), 0)
        self.assertRegex(self.result.stderr, "round 1 changed nothing: .*turned away by a stage")

    def test_a_last_stage_has_the_loss_and_a_state(self):
        self.job |= {"rounds": 2, "aggregator": [self.part("""
            <start=10,
             next=(updates: Weights*, examples: int64[?], weights: Weights, state: int32 ->
               <update=sequence_sum(updates), state=state + 1,
                metrics=<state=state, examples=sum(examples),
                         loss=loss(weights, const(Batch, [[[0, 0, 0, 0]], [1]]), cast(0, int64))>>)>
            """)]}
        self.train()
        first, second = (line["aggregator"]["own"] for line in self.metrics())
        self.assertEqual((first["state"], second["state"], first["examples"]), (10, 11, 30))
        bias = self.first[BIAS]
        self.assertAlmostEqual(first["loss"], np.log(np.exp(bias).sum()) - bias[1], 5)

    def test_refusals(self):
        self.job["aggregator"] = [self.KRUM, {"name": "clip", "norm": 1}]
        self.refused("aggregator[0]", "krum must be the last stage")
        self.job["aggregator"] = [self.part("(updates: float32[?,2], count: int64 -> 1)")]
        self.refused("own.sheaf", "updates: expected float32[?,15], found float32[?,2]")
        self.job["cohort"] = {"size": 3, "sampling": "poisson"}
        self.job["aggregator"] = [
            {"program": "centered_clipping.sheaf", "options": {"radius": 1}}, DP]
        self.refused("before dp a stage may have no state")

    def test_the_example_runs_200_rounds_and_resumes(self):
        self.x = self.normal(400, 784) + np.eye(10, 784)[np.arange(400) % 10] * 8
        self.x, self.y = (255 * self.x).astype(np.float32), np.arange(400) % 10
        self.write_data()
        data = self.job["data"] | {"divide_by": 255, "partition": {"kind": "iid", "clients": 20}}
        self.job = json.loads((EXAMPLES / "krum.json").read_text()) | {"data": data}
        self.job["model"]["layers"][0]["units"] = 8
        unbroken = self.run_of()
        self.assertEqual(len(unbroken[1]), 200)
        self.assertGreater(unbroken[1][-1]["test"]["accuracy"], 0.5)
        for name in "aggregator.krum.score", "client.update_norm":
            self.assertIn(name, (self.folder / "out/report.html").read_text())
        self.train("--set", "rounds=77")
        resume = ["train", "job.json", "--out", "out", "--resume"]
        krum = self.folder / "krum.sheaf"
        text = krum.read_text()
        krum.write_text(text.replace("argmin", "argmax"))
        self.assertEqual(self.sheaf(*resume).returncode, 2)
        krum.write_text(text)
        self.succeed(*resume)
        self.assertEqual(self.results(), unbroken)


class Rounds(ProgramTest):
    def emit(self):
        result = self.command("train", "--emit")
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def test_what_emit_prints_trains_with_the_same_bits(self):
        self.use_other_model(layer("batch_normalization"), layer("dropout", rate=0.2))
        self.job |= {"rounds": 3, "cohort": {"size": 4}}
        self.job["client"] |= {"batch_size": 2, "shuffle": True}
        plain = json.dumps(self.job)

        def optimizer(name):
            return {"optimizer": {"name": name, "learning_rate": 0.1}}
        sign_sgd = {"program": "sign_sgd.sheaf", "options": {"learning_rate": 0.1, "momentum": 0.5}}
        for change, client in [
            ({"server": optimizer("adagrad")}, optimizer("adam")),
            ({"algorithm": {"name": "fedprox", "mu": 0.1}, "server": optimizer("yogi")}, {}),
            ({"algorithm": {"name": "fedsgd"}, "client_metrics": True}, {}),
            ({"algorithm": {"name": "scaffold"}}, {"personal": ["dense_3"]}),
            ({"algorithm": {"name": "fedrecon", "local": ["dense_3"]}, "evaluate_every": 0,
              "server": optimizer("adagrad")}, {}),
            ({"aggregator": [{"name": "clip", "norm": {"quantile": 0.5, "initial": 0.3}},
                             Stages.KRUM]}, {"update": sign_sgd}),
        ]:
            with self.subTest(change):
                self.job = json.loads(plain) | change
                self.job["client"] |= client
                expected = self.run_of()
                self.job["algorithm"] = self.part(self.emit())
                self.assertEqual(self.run_of(), expected)

    def test_an_edited_copy_trains(self):
        self.job["client"]["optimizer"]["learning_rate"] = 0.625
        text = self.emit()
        self.assertEqual(text.count("0.625"), 2)
        self.job["algorithm"] = self.part(text.replace("0.625", "options.rate"), rate=2)
        self.assert_moved_by(self.train(), 2 * self.updates(self.first).mean(0))

    def test_a_copy_with_a_new_field_and_a_new_metric_resumes(self):
        self.job |= {"rounds": 3, "server": {"optimizer": {"name": "adam", "learning_rate": 0.1}}}
        expected, text = self.train(), self.emit()
        for old, new in [(r"type State = <", "calls=int32, "),
                         (r"state=<(?=\s*weights=<)", "calls=x.state.calls + 1, "),
                         (r"metrics=<(?=\s*kept=)", "calls=x.state.calls, ")]:
            text, count = re.subn(old, rf"\g<0>{new}", text)
            self.assertEqual(count, 1, old)
        self.job["algorithm"] = self.part(text)
        self.train("--set", "rounds=2")
        self.succeed("train", "job.json", "--out", "out", "--resume")
        self.assertEqual([line["calls"] for line in self.metrics()], [0, 1, 2])
        self.assert_weights(read_safetensors(self.folder / "out/model.safetensors"), expected)

    def test_the_round_of_a_private_job_trains_without_an_epsilon(self):
        self.job |= {"rounds": 3, "cohort": {"size": 3, "sampling": "poisson"}}
        bound = {"quantile": 0.5, "initial": 0.3}
        for clip, stand_in in [(1, []), (bound, [{"name": "clip", "norm": bound}])]:
            with self.subTest(clip):
                self.job |= {"algorithm": {"name": "fedavg"},
                             "aggregator": [DP | {"clip": clip, "seeded": True}]}
                expected = self.run_of()[0]
                self.job |= {"algorithm": self.part(self.emit()), "aggregator": stand_in}
                self.assertEqual(self.run_of()[0], expected)
                self.assertNotIn("epsilon", json.dumps(self.metrics()) + self.result.stderr)

    def test_a_round_for_any_model(self):
        self.use_other_model(layer("dense", units=4, trainable=False))
        self.job |= {"rounds": 3, "server": {
            "optimizer": {"name": "sgd", "learning_rate": 1, "momentum": 0.5}}}
        expected, lines = self.train(), self.metrics()
        del self.job["client"], self.job["server"]
        self.job["algorithm"] = {"program": "fedavgm.sheaf", "options": {
            "learning_rate": 1, "batch_size": 5, "momentum": 0.5}}
        self.assert_weights(self.train(), expected)
        self.assertAlmostEqual(self.metrics()[2]["train"]["loss"], lines[2]["train"]["loss"], 4)

    def test_a_clients_own_optimizer_starts_as_zeros(self):
        self.job["algorithm"] = self.part("""
            (state: <weights=Weights>@SERVER, client_states: {<optimizer=int32>}@CLIENTS ->
              <state=state, client_states=client_states,
               metrics=<steps=federated_max(client_states.optimizer)>>)""")
        self.train()
        self.assertEqual(self.metrics()[0]["steps"], 0)

    def test_its_own_initialize_and_client_states(self):
        self.job |= {"rounds": 3, "cohort": {"size": 4, "sampling": "round_robin"}}
        for weights, count in [("Weights", "%d"),
                               ("Weights@SERVER", "federated_value_at_server(%d)")]:
            self.job["algorithm"] = self.part(f"""
                <initialize=(weights: {weights} ->
                   <state=<weights=weights, count={count % 5}>, client_state={count % 100}>),
                 next=(client_states: {{int32}}@CLIENTS,
                       state: <weights=Weights, count=int32>@SERVER ->
                   <state=<weights=state.weights, count=federated_sum(client_states)>,
                    client_states=federated_map((n: int32 -> n + 1), client_states),
                    metrics=<count=state.count>>)>""")
            self.assert_moved_by(self.train(), 0)
            self.assertEqual([line["count"] for line in self.metrics()], [5, 400, 402])

    def test_wrong_signatures(self):
        state = "state: <weights=Weights>@SERVER"
        one = "federated_value_at_server(1)"
        for text, parts in {
            "(state: Weights@SERVER -> state)": ["state with the field weights=<trainable="],
            "(state: <weights=Weights> -> state)": ["expected T@SERVER, found <weights="],
            f"({state}, client: {{Client}}@CLIENTS -> state)": ["among state,", "found client"],
            f"({state}, round: Round@SERVER -> <state={one}>)":
                ["state: expected <weights=", "found int32@SERVER"],
            f"({state} -> <state=state, metrics=<n=1>>)": ["at the server, found <n=int32>"],
            f"({state} -> <state=state, metrics=<kept={one}>>)": ["expected int64, found int32"],
            f"({state} -> <state=state, metrics=<round={one}>>)": ['"round" is a key that Sheaf'],
            f"({state}, client_states: {{bool}}@CLIENTS -> state)": ["the field client_states"],
            "(state: <weights=Weights, optimizer=<n=int32>>@SERVER -> state)":
                ["does not fit the job's server.optimizer", "as <> and not as <n=int32>"],
            f"<initialize=3, next=({state} -> state)>": ["initialize: expected a function"],
        }.items():
            with self.subTest(text):
                self.job["algorithm"] = self.part(text)
                self.refused("algorithm", "own.sheaf", *parts)

    def test_a_count_of_kept_clients_that_cannot_be(self):
        self.job["algorithm"] = self.part("""(state: <weights=Weights>@SERVER ->
            <state=state, metrics=<kept=federated_value_at_server(cast(7, int64))>>)""")
        result = self.attempt()
        self.assertEqual(result.returncode, 1)
        self.assertIn("metrics.kept is 7, but 6 clients took part", result.stderr)

    def test_no_epsilon_is_given_for_a_whole_round(self):
        self.job |= {"algorithm": self.part(self.emit()), "aggregator": [DP],
                     "cohort": {"size": 3, "sampling": "poisson"}}
        self.refused("algorithm", "no epsilon can be given", "take dp out")


if __name__ == "__main__":
    unittest.main()
