"""Compares one SGD step of each model with PyTorch's gradient: check_gradients.py SHEAF [NAME...].

PyTorch's starting weights go into Sheaf, augmentation is off, and the reference is in float64.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from common import read
from rivals import execute, prepare
from torch_models import model_for, to_sheaf
from torch_rival import cross_entropy, scaled

NAMES = ("resnet20", "resnet18", "mobilenet", "lstm", "lstm_masked", "transformer", "lora", "cnn")
RATE = 1024.0  # so large that the step is not lost in the weights' rounding


def check(sheaf: str, path: Path) -> str:
    torch.manual_seed(0)
    job, x, y = read(path)
    x, y, model = x[:4], y[:4], model_for(path.stem).eval()
    for name, parameter in model.named_parameters():
        if "bias_hh" in name:
            parameter.detach().zero_()
    start = to_sheaf(model)
    save_file(start, path.with_name("start.safetensors"))
    np.savez(path.with_name("batch.npz"), x=x, y=y)

    job["data"]["train"]["path"], job["data"]["partition"]["clients"] = "batch.npz", 1
    job["model"]["weights"] = "start.safetensors"
    masked = "update" in job["client"]
    (job["client"]["update"]["options"] if masked else job["client"]["optimizer"])[
        "learning_rate"
    ] = RATE
    path.write_text(json.dumps(job))
    execute(sheaf, "train", path, "--out", path.with_name("out"), "--overwrite")
    end = load_file(path.with_name("out") / "model.safetensors")

    features = scaled(torch.from_numpy(x))
    logits = model.double()(features.double() if features.is_floating_point() else features)
    cross_entropy(logits, torch.from_numpy(y), masked).backward()
    expected = to_sheaf(model, lambda p: torch.zeros_like(p) if p.grad is None else p.grad)
    theirs = torch.cat([expected[name].flatten() for name in start])
    ours = torch.cat([(start[name] - end[name]).flatten() / RATE for name in start])
    return f"{path.stem:<12} relative L2 error {(ours - theirs).norm() / theirs.norm():.1e}"


def main(sheaf: str, names: list[str]) -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        jobs = prepare(Path(folder))
        for program in jobs.parent.glob("models/*.sheaf"):
            program.write_text(program.read_text().replace("where(training,", "where(false,"))
        for name in names or NAMES:
            print(check(sheaf, jobs / f"{name}.json"), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
