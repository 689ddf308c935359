"""Jobs whose files stay with the children of `composing`."""

import json
import os
import subprocess

import numpy as np

from cluster import ClusterTest, in_process, remote
from support import ROOT, SHEAF, TIMEOUT, strict_json

# No site has every class, or every colour. The first two have two clients each, and the last three.
SITES = {"north": (["cat", "dog"], ["red"], 2), "south": (["dog", "eel"], ["blue", "red"], 2),
         "west": (["eel"], ["green", "blue"], 3)}
HEADER = "who,size,colour,kind\n"


class SitesTest(ClusterTest):
    def setUp(self):
        super().setUp()
        self.sizes = []
        pooled = {"train": HEADER, "test": HEADER}
        for site, (kinds, colours, clients) in SITES.items():
            (self.folder / site).mkdir()
            for part in pooled:
                sizes = np.float32(self.rng.uniform(0, 100, 12) + 100 * clients)
                rows = "".join(f"{site}{i % clients},{size!s},{colours[i // 3 % len(colours)]},"
                               f"{kinds[i // 2 % len(kinds)]}\n" for i, size in enumerate(sizes))
                (self.folder / site / f"{part}.csv").write_text(HEADER + rows)
                pooled[part] += rows
                self.sizes.extend(sizes)
        (self.folder / "pooled").mkdir()
        for part, text in pooled.items():
            (self.folder / "pooled" / f"{part}.csv").write_text(text)
        self.job.update(rounds=5, cohort={"size": 4})
        self.job["client"].update(batch_size=2, shuffle=True)
        self.job["client"]["optimizer"]["learning_rate"] = 0.1
        self.job["data"] = self.data_in("") | {"sites": {site: {} for site in SITES}}

    def data_in(self, folder):
        source = {"format": "csv", "label": "kind", "client": "who"}
        return {"standardize": True, **{part: source | {"path": f"{folder}{part}.csv"}
                                        for part in ("train", "test")}}

    def local_sites(self):
        return self.composing({site: in_process(site) for site in reversed(SITES)})

    def assert_as_if_pooled(self, *stack):
        found, lines = self.train(*stack), self.metrics()
        tested = self.command("eval", "--weights", "out/model.safetensors", *stack)
        self.assertEqual(strict_json(tested.stdout), lines[-1]["test"], tested.stderr)
        self.job["data"] = self.data_in("pooled/")
        self.job["model"].setdefault("metrics", [])  # a site sends no counts of classes unasked
        self.assert_weights(found, self.train())
        self.assert_same_metrics(lines, self.metrics())

    def test_children_in_one_process_with_roots_of_their_own(self):
        self.assert_as_if_pooled(*self.local_sites())

    def test_workers_ignore_a_label_and_their_metrics_merge_exactly(self):
        for path in self.folder.glob("*/*.csv"):
            path.write_text(path.read_text().replace("cat", "-1").replace("dog", "0")
                            .replace("eel", "1"))
        model = self.job["model"]
        model |= {"loss": {"name": model["loss"], "ignore_label": -1},
                  "metrics": ["auc", "f1", "confusion_matrix"]}
        self.assert_as_if_pooled(
            *self.composing({site: remote(self.serve(site).address) for site in SITES}))
        self.assertEqual(np.sum(self.metrics()[0]["test"]["confusion_matrix"]), 30)

    def test_a_stack_without_children_simulates_the_sites(self):
        self.job["data"]["sites"] = {
            site: {part: self.data_in(f"{site}/")[part] for part in ("train", "test")}
            for site in SITES}
        self.assert_as_if_pooled()

    def test_a_client_that_is_only_tested_fine_tunes_at_its_own_site(self):
        for path in self.folder / "west/test.csv", self.folder / "pooled/test.csv":
            path.write_text(path.read_text().replace("west2", "stranger"))
        self.job.update(rounds=1, evaluation={"fine_tune": {}})
        self.assert_as_if_pooled(*self.local_sites())

    def test_no_row_crosses_a_link(self):
        relays = {site: self.relay(self.serve(site)) for site in SITES}
        self.assert_as_if_pooled(
            *self.composing({site: remote(relay.address) for site, relay in relays.items()}))
        traffic = b"".join(relay.requests + relay.replies for relay in relays.values())
        self.assertIn(b"green", traffic)
        for size in self.sizes:
            self.assertNotIn(str(size).encode(), traffic)
            self.assertNotIn(size.tobytes(), traffic)

    def test_under_privacy_a_site_keeps_its_counts(self):
        relays = {site: self.relay(self.serve(site)) for site in SITES}
        stack = self.composing({site: remote(relay.address) for site, relay in relays.items()})
        self.job["data"].update(standardize=False, classes=["cat", "dog", "eel"],
                                categorical={"colour": ["red", "green", "blue"]})
        self.job["client"]["dp"] = {"clip": 1, "sampling_rate": 0.5, "noise_multiplier": 1,
                                    "delta": 1e-5}
        self.train(*stack)
        self.assert_refused(self.command("inspect", *stack), "north", "keeps its counts")
        self.assertNotIn(b'"labels"', relays["north"].replies)
        self.train(*stack, "--set", "client.dp=null")
        self.assertIn(b'"labels"', relays["north"].replies)

    def test_a_site_that_restarts_rejoins_with_its_own_clients(self):
        workers = {site: self.serve(site) for site in SITES}
        relay = self.relay(workers["south"])
        links = {site: remote(worker.address) for site, worker in workers.items()}
        stack = self.composing(links | {"south": remote(relay.address)}, quorum=2)
        self.job.update(rounds=10**6, cohort={"size": 7})
        (self.folder / "job.json").write_text(json.dumps(self.job))
        trainer = self.start("train", "job.json", "--out", "out", *stack, stderr=subprocess.DEVNULL)
        self.await_line(trainer, lambda line: True)
        workers["south"].kill()
        lost = self.await_line(trainer, lambda line: "lost" in line)
        relay.target = self.serve("south").address
        back = self.await_line(trainer, lambda line: "lost" not in line, lost)
        trainer.terminate()
        trainer.wait()
        lines = self.metrics()
        self.assertEqual([(lines[number - 1]["dropped"], lines[number - 1]["train"]["examples"])
                          for number in (lost, back)], [(2, 24), (0, 36)])
        self.assertEqual(lines[lost - 1]["test"]["examples"], 24)

    def test_a_site_that_comes_back_with_other_data_ends_the_training(self):
        worker = self.serve("south")
        relay = self.relay(worker)
        stack = self.composing({site: in_process(site) for site in SITES}
                               | {"south": remote(relay.address)}, quorum=2)
        self.job.update(rounds=10**6, cohort={"size": 7})
        (self.folder / "job.json").write_text(json.dumps(self.job))
        with open(self.folder / "log", "w") as log:
            trainer = self.start("train", "job.json", "--out", "out", *stack, stderr=log)
        self.await_line(trainer, lambda line: True)
        path = self.folder / "south/train.csv"
        path.write_text(path.read_text().replace("dog", "eel", 1))
        relay.target = self.serve("south").address
        worker.kill()
        self.assertEqual(trainer.wait(TIMEOUT), 1)
        self.assertRegex((self.folder / "log").read_text(), "south.*other data than the job began")

    def test_every_site_must_be_up_at_the_start_whatever_the_quorum(self):
        relay = self.relay(self.serve("south"))
        relay.on_request = lambda chunk: False
        children = {site: in_process(site) for site in SITES}
        children["south"] = remote(relay.address, connect_seconds=0.1)
        result = self.attempt(*self.composing(children, quorum=2))
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, "south.*all must be up to start or resume.*start this one")

    def test_many_sites_in_one_process_read_their_files_once(self):
        self.job["data"]["sites"] = {f"site{i}": {} for i in range(20)}
        self.job["data"] |= self.data_in("pooled/")
        self.job.update(rounds=10**6, cohort={"size": 140})
        (self.folder / "job.json").write_text(json.dumps(self.job))
        trainer = self.start("train", "job.json", "--out", "out", stderr=subprocess.DEVNULL)
        self.await_line(trainer, lambda line: True)
        (self.folder / "pooled").rename(self.folder / "gone")
        written = (self.folder / "out/metrics.jsonl").read_text().count("\n")
        self.await_line(trainer, lambda line: line["test"]["examples"] == 720, written + 2)

    def test_emit_asks_the_sites_for_their_types(self):
        emitted = self.command("train", "--emit", *self.local_sites())
        self.assertEqual(emitted.returncode, 0, emitted.stderr)
        self.job["data"] = self.data_in("pooled/")
        self.assertEqual(emitted.stdout, self.command("train", "--emit").stdout)

    def approve_rehearsal(self):
        """Gives a stack whose site "north" allows only what the job did on stand-in data."""
        (self.folder / "stand-in").mkdir()
        for part in "train.csv", "test.csv":
            text = (self.folder / "north" / part).read_text()
            (self.folder / "stand-in" / part).write_text(
                text.replace(",2", ",9").replace("cat", "cow").replace("north1", "north0"))
        others = {site: in_process(site) for site in SITES}
        rehearsal = self.serve("stand-in", "--record", "seen")
        self.train(*self.composing(others | {"north": remote(rehearsal.address)}))
        (self.folder / "approved").write_bytes(
            subprocess.check_output(["sha256sum", *(self.folder / "seen").iterdir()]))
        worker = self.serve("north", "--approved", "approved")
        return self.composing(others | {"north": remote(worker.address)}), worker

    def test_approving_a_job_approves_no_other_reading_of_the_files(self):
        stack, _ = self.approve_rehearsal()
        self.train(*stack)
        tested = self.command("eval", "--weights", "out/model.safetensors", *stack)
        self.assertEqual(strict_json(tested.stdout), self.metrics()[-1]["test"], tested.stderr)
        for change in ('data.train.label="size"', 'data.train.client="size"', "seed=5",
                       'data.categorical=["size"]', 'data.train.path="test.csv"'):
            with self.subTest(change):
                self.assert_refused(self.attempt(*stack, "--set", change), "north",
                                    "has not approved the use of data")

    def test_an_approved_order_cannot_be_widened_by_hand(self):
        _, worker = self.approve_rehearsal()
        uses = [json.loads(path.read_text()) for path in (self.folder / "seen").glob("*.json")]
        order = next(use["reads"]["order"] for use in uses if use["reads"]["part"] == "survey")
        stack = self.composing([remote(worker.address)])
        (self.folder / "ask.sheaf").write_text(
            "(x: {str}@CLIENTS -> federated_map((answer: str -> answer), x))")

        def ask(part, **changes):
            uri = f"examples:{json.dumps(order | changes)}#{part}"
            return self.sheaf("run", "ask.sheaf", "--arg", "-", *stack,
                              stdin=json.dumps([{"$data": uri}]))

        self.assertIn("dog", ask("survey", time=1).stdout)
        for result in (ask("train/0"), ask("survey", places={"train.csv": "test.csv"}),
                       ask("survey", encoding={"categorical": {"size": None}})):
            self.assert_refused(result, "has not approved the use of data")

    def test_a_mismatch_names_the_site_and_the_column(self):
        path = self.folder / "south/train.csv"
        path.write_text(path.read_text().replace("colour", "hue"))
        self.assert_refused(self.attempt(*self.local_sites()), "south", "colour")

    def test_a_site_needs_its_child_and_stays_beneath_its_root(self):
        self.job["data"]["sites"]["west"] = {"train": self.data_in("../pooled/")["train"]}
        self.assert_refused(self.attempt(*self.local_sites()), "west", "leaves the data root")
        self.job["data"]["sites"] = {"east": {}}
        self.assert_refused(self.attempt(*self.local_sites()), 'no child named "east"')


class ExampleTest(ClusterTest):
    def test_three_hospitals_learn_in_private_over_mutual_tls(self):
        result = subprocess.run([ROOT / "examples/sites/run.sh", self.folder / "demo"],
                                env=os.environ | {"SHEAF": SHEAF}, capture_output=True, text=True,
                                timeout=TIMEOUT)
        self.assertEqual(result.returncode, 0, result.stderr)
        tested = strict_json(result.stdout)
        self.assertEqual(tested["examples"], 1200)
        self.assertGreater(tested["accuracy"], 0.8)
        home = self.folder / "demo/coordinator"
        self.assertEqual({path.name for path in home.iterdir()}, {"job.json", "stack.json", "run"})
        last = strict_json((home / "run/metrics.jsonl").read_text().splitlines()[-1])
        self.assertEqual((last["privacy"]["unit"], "train" in last), ("row", False))
        self.assertLess(last["epsilon"], 3)
