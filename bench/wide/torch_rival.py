"""A job's round in eager PyTorch on one thread: torch_rival.py JOB.json ROUNDS [channels_last]."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from common import Job, learning_rate, print_seconds, read
from torch_models import ImageNet, Layer, model_for

Train = Callable[[Tensor, Tensor], None]


def scaled(x: Tensor) -> Tensor:
    return x / 255 if x.dtype == torch.uint8 else x.long()


def cross_entropy(logits: Tensor, y: Tensor, masked: bool = False) -> Tensor:
    return F.cross_entropy(
        logits.flatten(0, -2), y.flatten().long(), ignore_index=0 if masked else -100
    )


def sgd(model: nn.Module, job: Job) -> Train:
    optimizer = torch.optim.SGD(
        [p for p in model.parameters() if p.requires_grad], learning_rate(job)
    )

    def train(x: Tensor, y: Tensor) -> None:
        for rows in torch.randperm(len(x)).split(job["client"]["batch_size"]):
            optimizer.zero_grad()
            cross_entropy(
                model(scaled(x[rows])), y[rows], masked="update" in job["client"]
            ).backward()
            optimizer.step()

    return train


def dp_sgd(model: nn.Module, job: Job) -> Train:
    dp, step = job["client"]["dp"], learning_rate(job) / job["client"]["batch_size"]
    weights = {name: p.detach() for name, p in model.named_parameters()}
    for module in model.modules():
        if isinstance(module, Layer):
            module.fused = False

    def row_loss(at: dict[str, Tensor], x: Tensor, y: Tensor) -> Tensor:
        return cross_entropy(functional_call(model, at, (x[None],)), y[None])

    def train(x: Tensor, y: Tensor) -> None:
        for _ in range(round(1 / dp["sampling_rate"])):
            rows = torch.rand(len(x)) < dp["sampling_rate"]
            gradients = vmap(grad(row_loss), (None, 0, 0))(weights, scaled(x[rows]), y[rows])
            norms = [
                torch.linalg.vector_norm(g, dim=tuple(range(1, g.ndim))) for g in gradients.values()
            ]
            factors = (dp["clip"] / torch.stack(norms).norm(dim=0)).clamp(max=1)
            for name, g in gradients.items():
                noise = torch.randn(g.shape[1:]) * (dp["noise_multiplier"] * dp["clip"])
                weights[name].sub_(torch.tensordot(factors, g, 1) + noise, alpha=step)

    return train


def fedavg(
    model: nn.Module, train: Train, clients: list[tuple[Tensor, Tensor]]
) -> Callable[[], None]:
    local = [p.detach() for p in model.parameters() if p.requires_grad]
    server = [p.clone() for p in local]

    def one_round() -> None:
        mean = [torch.zeros_like(p) for p in local]
        for x, y in clients:
            torch._foreach_copy_(local, server)
            train(x, y)
            torch._foreach_add_(mean, local, alpha=1 / len(clients))
        server[:] = mean

    return one_round


@torch.inference_mode()
def evaluate(model: nn.Module, x: Tensor, y: Tensor, predict: bool) -> object:
    logits = torch.cat([model(scaled(batch)) for batch in x.split(128)])
    if predict:
        return "\n".join(map(json.dumps, logits.softmax(1).tolist()))
    return cross_entropy(logits, y).item(), (logits.argmax(1) == y).float().mean().item()


def main(path: Path, rounds: int, channels_last: bool) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    inference = path.stem.startswith(("eval", "predict"))
    job, features, labels = read(path, "test" if inference else "train")
    x, y, model = torch.from_numpy(features), torch.from_numpy(labels), model_for(path.stem)
    if channels_last:
        model.to(memory_format=torch.channels_last)
        if isinstance(model, ImageNet):
            model.layout = torch.channels_last
    if inference:
        print_seconds(lambda: evaluate(model, x, y, path.stem.startswith("predict")), rounds)
        return
    count = job["data"]["partition"]["clients"]
    train = (dp_sgd if "dp" in job["client"] else sgd)(model, job)
    print_seconds(fedavg(model, train, list(zip(x.chunk(count), y.chunk(count)))), rounds)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), "channels_last" in sys.argv[3:])
