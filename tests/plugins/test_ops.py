"""A plug-in of a user's own, which adds tensor ops."""

import json
import os
import subprocess
from pathlib import Path

from cluster import ClusterTest, remote

SOURCE = """
#include <sheaf/plugin.h>

static sheaf_status kernel(void *unused, const sheaf_operand *x, const sheaf_operand *y) {
    int64_t count = 1;
    for (size_t i = 0; i < x->rank; i++)
        count *= x->sizes[i];
    while (count--)
        ((float *)y->elements)[count] = FACTOR * ((float *)x->elements)[count];
    return SHEAF_OK;
}

static sheaf_node *gradient(void *unused, const sheaf_op_backward *step) {
    return sheaf_build_apply_with(step->builder, step->library, NAME, 1, &step->gradient);
}

SHEAF_API sheaf_status sheaf_plugin_open(sheaf_plugin_setup *setup) {
    sheaf_op_definition op = {sizeof op, NAME, NULL, 1, .kernel = kernel, .gradient = gradient};
    return sheaf_library_create(1, &op, &setup->ops);
}
"""


class OpsTest(ClusterTest):
    def plugin(self, name, factor):
        path = self.folder / f"{name}{factor}.so"
        subprocess.run([*os.environ.get("CC", "cc").split(), "-shared", "-fPIC", "-xc", "-", "-o",
                        path, f"-I{Path(__file__).parents[2]}/include", f'-DNAME="{name}"',
                        f"-DFACTOR={factor}"], input=SOURCE, text=True, check=True)
        return {"plugin": str(path)}

    def write(self, name, content):
        text = content if isinstance(content, str) else json.dumps(content)
        (self.folder / name).write_text(text)
        return name

    def test_programs_use_the_ops_here_and_at_a_worker(self):
        plugins = [self.plugin("twice", 2), self.plugin("thrice", 3)]
        program = self.write("p.sheaf", "(x: {float32}@CLIENTS -> federated_sum(federated_map("
                                        "(v: float32 -> twice(thrice(v))), x)))")
        run = ["run", program, "--arg", self.write("x.json", [1, 2])]
        stack = ["--stack", self.write("own.json", {"plugins": plugins})]
        self.assertEqual(json.loads(self.succeed(*run, *stack).stdout), 18)
        self.assertIn("float32@SERVER", self.succeed("check", program, *stack).stdout)
        self.assertIn("unknown name twice", self.sheaf(*run).stderr)

        def at_worker(**options):
            path = self.composing([remote(self.serve(**options).address)])[1]
            self.write(path, json.loads((self.folder / path).read_text()) | {"plugins": plugins})
            return self.sheaf(*run, "--stack", path)

        self.assertEqual(json.loads(at_worker(plugins=plugins).stdout), 18)
        self.assertIn("needs a library with the op", at_worker().stderr)

    def test_two_plugins_cannot_define_one_op(self):
        self.write("own.json", {"plugins": [self.plugin("twice", 2), self.plugin("twice", 3)]})
        self.assert_refused(self.sheaf("check", "--stack", "own.json"), "plugins[1]",
                            "twice is defined twice")

    def test_a_model_trains_through_an_op(self):
        self.write("own.json", {"plugins": [self.plugin("twice", 2)]})
        self.write("rows.csv", "x,y\n1,4\n2,8\n")
        self.write("job.json", {
            "rounds": 3,
            "model": {"input": [1], "program": "m.sheaf", "loss": "mean_squared_error"},
            "data": {"train": {"format": "csv", "path": "rows.csv", "label": "y"},
                     "partition": {"kind": "contiguous", "clients": 2}},
            "client": {"optimizer": {"name": "sgd", "learning_rate": 0.01}, "batch_size": 1}})
        weights = []
        for body in "twice(matmul(x, weights.w))", "2 * matmul(x, weights.w)":
            self.write("m.sheaf", f"(weights: <w=float32[1,1]>, x: float32[?,1] -> {body})")
            self.succeed("train", "job.json", "--stack", "own.json", "--out", "out", "--overwrite")
            weights.append((self.folder / "out/model.safetensors").read_bytes())
        self.assertEqual(*weights)
