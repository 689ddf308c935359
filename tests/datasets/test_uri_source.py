"""A job whose data comes from a URI, through the command."""

import json
import unittest

from cluster import ClusterTest, remote


class UriSourceTest(ClusterTest):
    def setUp(self):
        super().setUp()
        self.share_rows(clients=4, rows=40)
        self.job["rounds"] = 4
        self.expected = self.train()
        source = {"format": "uri", "uri": "file:data.npz", "type": "<x=float32[?,4], y=int64[?]>"}
        self.job["data"] |= {"train": source, "test": source}

    def test_a_resumed_run_has_the_bits_of_the_file(self):
        self.train("--set", "rounds=2")
        result = self.command("train", "--out", "out", "--resume")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("resuming after round 2", result.stderr)
        resumed = (self.folder / "out/model.safetensors").read_bytes()
        found = self.train()
        self.assertEqual((self.folder / "out/model.safetensors").read_bytes(), resumed)
        for name, tensor in self.expected.items():
            self.assertEqual(found[name].tobytes(), tensor.tobytes())

    def test_workers_get_rows_and_not_the_uri(self):
        relay = self.relay(self.serve())
        self.assert_weights(self.train(*self.composing([remote(relay.address)])), self.expected)
        self.assertIn(self.x[0].tobytes(), relay.requests)
        self.assertNotIn(b"data.npz", relay.requests)

    def test_columns_go_by_name_even_if_the_first_is_a_number(self):
        columns = {"1": self.x[:, 0].tolist(), "b": self.x[:, 1].tolist(), "y": self.y.tolist()}
        (self.folder / "table.json").write_text(json.dumps(columns))
        self.model["input"] = [2]
        losses = []
        for fields in '"1"=float32[?], b=float32[?]', 'b=float32[?], "1"=float32[?]':
            source = {"format": "uri", "uri": "file:table.json", "label": "y",
                      "type": '<"1"=float32[?], b=float32[?], y=int32[?]>'}
            self.job["data"] |= {"train": source,
                                 "test": source | {"type": f"<{fields}, y=int32[?]>"}}
            self.train()
            losses.append(self.metrics()[-1]["test"]["loss"])
        self.assertEqual(losses[0], losses[1])


if __name__ == "__main__":
    unittest.main()
