"""The JSON Schemas accept what Sheaf reads, and notice a wrong key at any depth."""

import json
import re
import unittest
from pathlib import Path
from urllib.parse import unquote

from jsonschema import Draft7Validator

from support import ROOT, SHEAF

SCHEMAS = {name: json.loads(Path(SHEAF).with_name(f"{name}.schema.json").read_text())
           for name in ("job", "stack")}
SOURCE = {"format": "csv", "path": "a.csv", "label": "y"}
OPTIMIZER = {"name": "adam", "learning_rate": {"schedule": "cosine", "initial": 1}}
LAYERS = [{"type": "dense", "units": 2, "kernel_initializer": {"name": "normal", "stddev": 1}}]
JOBS = [
    {"$schema": "job.schema.json", "cohort": {"size": 2},
     "data": {"train": SOURCE, "test": {"fraction": 0.1}, "moments": {"x": {"mean": 0}},
              "sites": {"a": {"test": SOURCE, "partition": {"kind": "iid", "clients": 2}}}},
     "model": {"layers": LAYERS, "loss": {"program": "loss.sheaf"}},
     "client": {"optimizer": OPTIMIZER, "dp": {"clip": 1}, "update": {"program": "u.sheaf"}},
     "aggregator": [{"name": "clip", "norm": {"quantile": 0.5}}, {"program": "stage.sheaf"},
                    {"name": "dp", "clip": {"quantile": 0.5, "privacy_share": 0.1}}],
     "algorithm": {"name": "fedprox", "mu": 1}, "evaluation": {"fine_tune": {"epochs": 1}}},
    {"model": {"generator": {"layers": LAYERS},
               "discriminator": {"program": "d.sheaf", "tensors": {"w": {"initializer": "ones"}}}},
     "server": {"generator": {"optimizer": OPTIMIZER}}, "algorithm": {"program": "a.sheaf"}},
]
VARIABLE = {"$env": "NAME"}
STACK = {"$schema": "stack.schema.json", "threads": 2, "stack": [
    VARIABLE, "a_hosts_own", {"executor": "composing", "children": {"a": VARIABLE, "b": [
        {"executor": "federating", "clients": [{"executor": "data", "root": "."}]},
        {"executor": "sizing"}, {"executor": "remote", "address": "a:1"}]}}]}
NAMED_BY_USER = {"sites", "moments", "tensors", "children"}


def errors(name, document):
    return [error.message for error in Draft7Validator(SCHEMAS[name]).iter_errors(document)]


def objects(value, key=None):
    if isinstance(value, dict) and key not in NAMED_BY_USER:
        yield value
    if isinstance(value, dict | list):
        for inner in list(value) if isinstance(value, dict) else range(len(value)):
            yield from objects(value[inner], inner)


class SchemaTest(unittest.TestCase):
    def test_each_is_valid_and_uses_all_that_it_defines(self):
        for schema in SCHEMAS.values():
            Draft7Validator.check_schema(schema)
            used = re.findall(r'"#/definitions/([^"]+)"', json.dumps(schema))
            self.assertEqual(set(map(unquote, used)), set(schema["definitions"]))

    def test_the_examples_fit(self):
        for name in SCHEMAS:
            paths = list(ROOT.glob(f"examples/{name}s/*.json"))
            self.assertTrue(paths)
            for path in paths:
                self.assertEqual(errors(name, json.loads(path.read_text())), [], path)

    def test_a_wrong_key_is_noticed_in_every_object(self):
        for name, document in [("stack", STACK), *(("job", job) for job in JOBS)]:
            self.assertEqual(errors(name, document), [])
            for each in objects(document):
                each["wrong"] = 1
                self.assertIn("'wrong'", str(errors(name, document)), each)
                del each["wrong"]

    def test_keys_go_with_their_kind(self):
        self.assertTrue(errors("job", {"server": {"optimizer": {"name": "sgd", "beta_1": 0}}}))
        self.assertTrue(errors("job", {"server": {"optimizer": {"name": "sdg"}}}))
        self.assertTrue(errors("stack", {"stack": [{"executor": "eager", "root": "."}]}))
        self.assertEqual(errors("stack", {"stack": [{"executor": "a_hosts_own", "root": 1}]}), [])


if __name__ == "__main__":
    unittest.main()
