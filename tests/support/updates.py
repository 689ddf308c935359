"""A base for tests of what becomes of the clients' updates."""

import json

import numpy as np

from jobs import JobTest, layer

KERNEL = "dense_0/kernel"


class UpdatesTest(JobTest):
    """A linear model at zero and one row for each client, so that the test chooses the updates."""

    def give_updates(self, updates):
        self.updates = np.asarray(updates, np.float32)
        clients, width = self.updates.shape
        self.model.update(input=[width], loss="mean_squared_error", layers=[
            layer("dense", units=1, use_bias=False, kernel_initializer="zeros")])
        self.job["data"]["partition"]["clients"] = clients
        self.job["data"].pop("test", None)
        self.write_data(x=self.updates, y=np.full((clients, 1), 0.5, np.float32))

    def aggregate(self, *stages, options=()):
        self.job["aggregator"] = list(stages)
        return self.train(*options)[KERNEL][:, 0]

    def assert_close(self, found, expected):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)

    def write_stack(self, stack):
        (self.folder / "stack.json").write_text(json.dumps({"stack": stack}))
        return "--stack", "stack.json"


def clipped(updates, bound):
    return updates * (bound / np.maximum(np.linalg.norm(updates, axis=1, keepdims=True), bound))
