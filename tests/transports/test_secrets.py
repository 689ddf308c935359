"""What a worker's errors show of the environment variables in its stack file."""

import json
import os
import socket
from unittest.mock import patch

from cluster import LOCAL, ClusterTest, remote


class SecretTest(ClusterTest):
    def error_of(self, worker, program, argument):
        (self.folder / "program.sheaf").write_text(program)
        (self.folder / "argument.json").write_text(json.dumps(argument))
        result = self.sheaf("run", "program.sheaf", "--arg", "argument.json",
                            *self.stack([remote(worker.address)[0]]))
        self.assertNotEqual(result.returncode, 0)
        return result.stderr

    def test_a_caller_neither_sees_a_value_nor_can_guess_at_its_start(self):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            secret = f"127.0.0.1:{closed.getsockname()[1]}"
            child = remote({"$env": "CHILD"}, connect_seconds=0.1)
            with patch.dict(os.environ, CHILD=secret):
                worker = self.serve(stack=["resolving", {"executor": "composing",
                                                         "children": [child]}, *LOCAL])
            error = self.error_of(worker, "(x: {int32}@CLIENTS -> federated_sum(x))", [1])
        self.assertIn("$CHILD", error)
        self.assertNotIn(secret, error)
        guess = f"file:{secret[:-1]}..."
        self.assertIn(guess, self.error_of(worker, "(x: int32 -> x + 1)", {"$data": guess}))
