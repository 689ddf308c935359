"""Trains any job of variety.py with PyTorch's own modules and optimizers, a process to a core."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cohort import averaging
from engine_torch import flatten, keep_freed_memory, nchw
from job import Json, client_rows, load_job, read_source
from task import CORES

Layer = Callable[[Tensor], Tensor]


def make_lstm(x: Tensor, units: int) -> tuple[Any, Layer]:
    lstm = nn.LSTM(x.shape[-1], units, batch_first=True)
    return lstm, lambda x: lstm(x)[0][:, -1]


def make_layer(layer: Json, x: Tensor, sparse: bool) -> tuple[Any, Layer]:
    """The module that holds a layer's weights, or None; and the layer, for inputs like `x`."""
    match layer["type"]:
        case "dense":
            module = nn.Linear(x.shape[-1], layer["units"])
        case "conv2d":
            module = nn.Conv2d(x.shape[1], layer["filters"], layer["kernel_size"])
            module.to(memory_format=torch.channels_last)
        case "embedding":
            module = nn.Embedding(layer["input_dim"], layer["output_dim"], sparse=sparse)
            nn.init.uniform_(module.weight, -0.05, 0.05)
            return module, module
        case "lstm":
            return make_lstm(x, layer["units"])
        case "max_pooling2d":
            return None, nn.MaxPool2d(layer["pool_size"])
        case "global_average_pooling1d":
            return None, lambda x: x.mean(1)
        case "flatten":
            return None, flatten
    nn.init.xavier_uniform_(module.weight)
    nn.init.zeros_(module.bias)
    return module, (lambda x: module(x).relu_()) if "activation" in layer else module


def make_model(job: Json, x: Tensor) -> tuple[list[Tensor], Layer]:
    sparse = job["client"]["optimizer"].keys() == {"name", "learning_rate"}
    weights, layers = [], []
    for description in job["model"]["layers"]:
        module, layer = make_layer(description, x, sparse)
        weights += module.parameters() if module else []
        layers.append(layer)
        x = layer(x)

    def model(x: Tensor) -> Tensor:
        for layer in layers:
            x = layer(x)
        return x

    return weights, model


def make_optimizer(options: Json, weights: list[Tensor]) -> Any:
    """The fused kernels are the fastest, but take no sparse gradient."""
    if options["name"] == "adam":
        return torch.optim.Adam(weights, options["learning_rate"], eps=1e-7, fused=True)
    momentum = options.get("momentum", 0)
    return torch.optim.SGD(weights, options["learning_rate"], momentum, fused=bool(momentum))


def balanced(sizes: list[int]) -> np.ndarray:
    """An order of the clients whose two halves have about as many examples."""
    halves: tuple[list[int], list[int]] = [], []
    room = (len(sizes) + 1) // 2
    for client in np.argsort(sizes)[::-1]:
        unfilled = [half for half in halves if len(half) < room]
        min(unfilled, key=lambda half: sum(sizes[i] for i in half)).append(client)
    return np.concatenate(sorted(halves, key=len, reverse=True))


class Trainer:
    def __init__(self, job: Json) -> None:
        examples = read_source(job["data"]["train"])
        self.job = job
        self.rows = [torch.tensor(rows) for rows in client_rows(examples, None)]
        self.x = torch.from_numpy(examples.x.reshape(-1, *job["model"]["input"]))
        self.y = torch.from_numpy(examples.y.astype(np.int64))
        self.weights, self.model = make_model(job, self.features(self.rows[0][:1]))

    def features(self, rows: Tensor) -> Tensor:
        divisor = self.job["data"].get("divide_by")
        return nchw(self.x[rows].float().div_(divisor)) if divisor else self.x[rows]

    def views(self, flat: np.ndarray) -> list[Tensor]:
        parts = torch.from_numpy(flat).split([w.numel() for w in self.weights])
        return [part.view(w.shape) for part, w in zip(parts, self.weights)]

    def train(self, rows: Tensor) -> float:
        """Returns the sum of the examples' losses."""
        client, total = self.job["client"], 0.0
        optimizer = make_optimizer(client["optimizer"], self.weights)
        rows, size = rows[torch.randperm(len(rows))], client["batch_size"]
        for x, y in zip(self.features(rows).split(size), self.y[rows].split(size)):
            loss = nn.functional.cross_entropy(self.model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item() * len(y)
        return total

    def clients(self, server: np.ndarray, cohort: np.ndarray, out: np.ndarray) -> float:
        """As cohort.Clients, with each client weighted by its size over the mean size."""
        out[:], loss, mean_size = 0, 0.0, len(self.y) / len(self.rows)
        start, totals = self.views(server), self.views(out)
        for client in cohort:
            with torch.no_grad():
                torch._foreach_copy_(self.weights, start)
            loss += self.train(self.rows[client]) / mean_size
            with torch.no_grad():
                torch._foreach_add_(totals, self.weights, alpha=len(self.rows[client]) / mean_size)
        return loss


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    keep_freed_memory()
    job = load_job(Path(sys.argv[1]))
    trainer = Trainer(job)
    weights = [w.detach().numpy() for w in trainer.weights]
    run_round = averaging(trainer.clients, weights, CORES)
    cohort, ends = balanced([len(rows) for rows in trainer.rows]), []
    for _ in range(job["rounds"]):
        loss = run_round(cohort)
        ends.append(time.perf_counter())
    seconds = statistics.median(np.diff(ends))
    print(json.dumps({"seconds": seconds, "examples": len(trainer.y), "loss": loss}))


if __name__ == "__main__":
    main()
