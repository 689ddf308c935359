"""What a private job sends, counts and says when it runs on workers and sites."""

import json
import os
import struct
import zlib

import numpy as np

from cluster import LOCAL, ClusterTest, remote
from updates import KERNEL, UpdatesTest

ROWS = {"clip": 1, "sampling_rate": 1, "noise_multiplier": 2, "delta": 1e-5}


class LostWorkerTest(ClusterTest, UpdatesTest):
    """Client i moves weight i alone, so the model shows whose updates arrived."""

    def setUp(self):
        super().setUp()
        self.give_updates(np.eye(60))
        self.job["aggregator"] = [{"name": "dp", "clip": 1, "noise_multiplier": 0, "delta": 1e-5}]
        self.job["cohort"] = {"size": 30, "sampling": "poisson"}
        dead = self.serve()
        dead.kill()
        dead.wait()
        self.children = {"up": remote(self.serve().address),
                         "down": remote(dead.address, connect_seconds=0.1)}

    def test_who_is_lost_does_not_depend_on_who_else_was_sampled(self):
        stack = self.composing(self.children, quorum=1)
        survivors = self.train(*stack, "--set", "cohort={}")[KERNEL][:, 0] > 0
        self.assertTrue(15 < survivors.sum() < 45)
        np.testing.assert_array_equal(self.train(*stack, "--set", "rounds=40")[KERNEL][:, 0] > 0,
                                      survivors)
        self.assertEqual({key for line in self.metrics() for key in line},
                         {"round", "epsilon", "privacy"})
        self.assertIn("lost child down", self.result.stderr)

    def test_a_tree_below_the_coordinator_needs_all_its_children(self):
        inner = self.serve(stack=["resolving", {"executor": "composing", "quorum": 1,
                                                "children": self.children}, *LOCAL])
        stack = self.composing([remote(inner.address), self.children["up"]], quorum=1)
        self.train(*stack, "--set", "aggregator=[]")
        result = self.attempt(*stack)
        self.assertEqual(result.returncode, 1)
        self.assertIn("the quorum is 2", result.stderr)

    def test_a_round_that_reaches_no_worker_costs_nothing(self):
        self.assertEqual(self.attempt(*self.composing([self.children["down"]])).returncode, 1)
        self.assertEqual(int((self.folder / "out/releases").read_text()), 0)
        self.assertEqual(self.attempt(*self.composing(self.children)).returncode, 1)
        self.assertEqual(int((self.folder / "out/releases").read_text()), 1)


class SiteTest(ClusterTest):
    def setUp(self):
        super().setUp()
        self.link = self.relay(self.serve("site"))
        self.options = self.composing({"site": remote(self.link.address, connect_seconds=0.2)})
        self.write_rows()
        self.job["data"] = {"train": {"format": "csv", "path": "rows.csv", "label": "y",
                                      "client": "who"},
                            "test": {"fraction": 0.5}, "sites": {"site": {}}}
        self.job["client"]["dp"] = dict(ROWS)
        self.model["input"] = [1]

    def write_rows(self, changed=None):
        (self.folder / "site/rows.csv").write_text("who,x,y\n" + "".join(
            f"Person {i % 3},{i},{int(i == changed)}\n" for i in range(600)))

    def cut_after_the_replies_to(self, rounds):
        """Lets the site work on those rounds' requests, and drops each reply with its link."""
        def on_reply(chunk):
            path = self.folder / "out/releases"
            started = int(path.read_text()) if path.exists() else 0
            if started in rounds and len(chunk) > 100:
                self.dropped.append(started)
                return False
            return True

        self.dropped, self.link.on_reply = [], on_reply

    def epsilon_after(self, rounds):
        self.train(*self.options, "--set", f"rounds={rounds}")
        return self.metrics()[-1]["epsilon"]

    def test_an_update_whose_reply_is_lost_is_counted(self):
        expected = self.epsilon_after(4)
        (self.folder / "out/releases").unlink()
        self.cut_after_the_replies_to({2})
        self.assertEqual(self.epsilon_after(3), expected)
        self.assertEqual(self.dropped, [2])

    def test_a_first_round_that_fails_is_counted_when_the_run_resumes(self):
        self.cut_after_the_replies_to({1, 2})
        self.assertEqual(self.attempt(*self.options).returncode, 1)
        self.assertEqual(self.dropped, [1, 2])
        self.cut_after_the_replies_to(set())
        resumed = self.command("train", "--out", "out", "--resume", *self.options)
        self.assertEqual(resumed.returncode, 0, resumed.stderr)
        spent = self.metrics()[-1]["epsilon"]
        self.assertEqual(spent, self.epsilon_after(3))

    def test_neither_names_nor_test_rows_are_described(self):
        self.train(*self.options)
        self.assertIn(b'"members"', self.link.replies)
        for secret in b"Person", b'"test"':
            self.assertNotIn(secret, self.link.replies)
        self.train(*self.options, "--set", 'client.personal=["dense_0/bias"]')
        self.assertIn(b"Person", self.link.replies)

    def test_eval_asks_a_site_only_for_public_test_data(self):
        self.train(*self.options)
        words = "eval", "--weights", "out/model.safetensors", *self.options
        self.assert_refused(self.command(*words), "data.public_test")
        self.assertIn('"accuracy"', self.command(*words, "--set", "data.public_test=true").stdout)

    def digest(self):
        self.link.replies.clear()
        self.train(*self.options)
        text = self.link.replies[self.link.replies.index(b'{"train"'):].decode(errors="replace")
        return json.JSONDecoder().raw_decode(text)[0]["train"]["digest"]

    def test_the_checksum_shows_a_change_but_not_where(self):
        del self.job["data"]["test"]
        digests = []
        for changed in None, None, 599:
            self.write_rows(changed)
            digests.append(self.digest())
        self.assertEqual(digests[0], digests[1])
        label = struct.pack("<f", 1)
        self.assertNotIn(digests[0] ^ digests[2], (0, zlib.crc32(label) ^ zlib.crc32(bytes(4))))

    def test_the_key_is_the_sites_own_and_lasts(self):
        def restart(state):
            self.addCleanup(os.environ.update, dict(os.environ))
            os.environ["XDG_STATE_HOME"] = str(self.folder / state)
            self.link.target = self.serve("site").address

        digests = []
        for state in "first", "second", "first":
            restart(state)
            digests.append(self.digest())
        self.assertNotEqual(digests[0], digests[1])
        self.assertEqual(digests[0], digests[2])
        self.assertEqual((self.folder / "first/sheaf/site.key").stat().st_mode & 0o777, 0o600)
        restart("site/rows.csv")
        self.assertIn("XDG_STATE_HOME", self.attempt(*self.options).stderr)
        asked = self.sheaf("run", "-", *self.stack(remote(self.serve("first").address)),
                           stdin='data("file:sheaf/site.key?format=csv", str*)')
        self.assertIn("holds a private key", asked.stderr)

    def test_without_privacy_a_rare_label_is_still_withheld(self):
        del self.job["client"]["dp"], self.job["data"]["test"]
        self.write_rows(changed=3)
        shown = " ".join(self.command("inspect", *self.options).stdout.split())
        self.assertIn("site/0 200 site/1 200 0 100% site/2", shown)
        self.assertIn("200 training examples are not counted", shown)
        self.assertNotIn(b"[1, 1]", self.link.replies)
        self.assertNotIn(b"[1,1]", self.link.replies)
