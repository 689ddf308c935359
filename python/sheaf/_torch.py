"""A torch.nn.Module as an ONNX file, and the trained weights back in that module."""

from __future__ import annotations

import copy
import glob
import io
import itertools
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sheaf._errors import Error
from sheaf._torch_trace import Watcher, refusal
from sheaf._values import Array

try:
    import onnx
    from onnx import helper, numpy_helper

    from sheaf._torch_batch import ROWS, constant, free_batch
except ImportError as missing:
    raise ImportError("PyTorch exports a module with the package onnx; install that") from missing

FILE = "module.onnx"
STATISTICS = "running_mean", "running_var"
BatchNorm = nn.modules.batchnorm._BatchNorm


def _state(module: nn.Module) -> dict[str, Tensor]:
    """A tied tensor goes by its first name."""
    return dict(itertools.chain(module.named_parameters(), module.named_buffers()))


def _check(module: Any) -> None:
    if not isinstance(module, nn.Module) or isinstance(module, torch.jit.ScriptModule):
        raise refusal(f"expected a torch.nn.Module that is not scripted, found {type(module)}")
    storages: dict[int, str] = {}
    for name, parameter in module.named_parameters():
        if nn.parameter.is_lazy(parameter) or parameter.is_meta:
            raise refusal(f"{name} has no values yet; call the module once, or load its weights")
        if parameter.dtype != torch.float32:
            raise refusal(f"{name} is {parameter.dtype}; call the module's float() first")
        if parameter._backward_hooks:
            raise refusal(f"{name} has a hook on its gradient, which cannot be exported")
        if parameter.numel() and storages.setdefault(parameter.data_ptr(), name) != name:
            raise refusal(f"{name} shares its memory with {storages[parameter.data_ptr()]}; to tie "
                          "them, make them one Parameter")
    for name, part in module.named_modules():
        if isinstance(part, BatchNorm) and part.track_running_stats and part.momentum is None:
            raise refusal(f"{name}: a momentum of None cannot be exported; give it a number")


def _logits(result: Any) -> Tensor:
    if isinstance(result, (tuple, list)) and result and not hasattr(result, "logits"):
        result = result[0]
    elif isinstance(result, Mapping) and "logits" in result:
        result = result["logits"]
    result = getattr(result, "logits", result)
    if not isinstance(result, Tensor):
        raise refusal("forward must return a tensor, a tuple that starts with one, or something "
                      f"that has logits, and not {type(result).__name__}")
    return result


def _copy(module: nn.Module, training: bool) -> nn.Module:
    """Running a module changes its statistics. Parts that were put in evaluation mode stay so,
    unless the whole was."""
    try:
        twin = copy.deepcopy(module).cpu()
    except (RuntimeError, TypeError) as error:
        raise refusal(f"the module cannot be copied: {error}") from error
    return twin if twin.training and training else twin.train(training)


def _batch(example: tuple[Tensor, ...], rows: int) -> tuple[Tensor, ...]:
    return tuple(part[torch.arange(rows) % len(part)] for part in example)


def _find_example(module: nn.Module, shapes: list[tuple[int, ...]]) -> tuple[Tensor, ...]:
    """A module does not declare its inputs, so it is tried on floats and on indexes."""
    twin, errors = _copy(module, True), []
    for dtypes in itertools.product([torch.float32, torch.int64], repeat=len(shapes)):
        example = tuple(torch.rand(ROWS, *shape).to(dtype) for shape, dtype in zip(shapes, dtypes))
        try:
            twin(*example)
            return example
        except Exception as error:
            errors.append(error)
    # The error that is not about a dtype is the one that says what is wrong.
    cause = next((error for error in errors if "type" not in str(error)), errors[0])
    raise refusal(f"the module fails on examples of shape {', '.join(map(str, shapes))}: {cause}; "
                  "if that is not its input, set model.input or model.example") from cause


def _check_unchanged(module: nn.Module, twin: nn.Module) -> None:
    before = _state(module)
    for name, tensor in _state(twin).items():
        if isinstance(twin.get_submodule(name.rpartition(".")[0]), BatchNorm):
            continue
        if name in before and not np.array_equal(tensor.detach(), before[name].cpu().data, True):
            raise refusal(f"forward changes {name}; only batch norm's statistics can be kept up")


def _trace(module: nn.Module, inputs: tuple[Tensor, ...],
           training: bool) -> tuple[Any, set[str], bool]:
    """The ONNX model, what PyTorch would train, and whether a size may have become a constant."""
    twin, file, trained = _copy(module, training), io.BytesIO(), set()
    forward, names = twin.forward, [f"input {index}" for index in range(len(inputs))]

    def watched(*given: Tensor) -> Tensor:
        with Watcher(twin, given) as watcher:
            output = _logits(forward(*given))
        trained.update(watcher.conclude(output) if training else ())
        return output

    twin.forward = watched
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            # The default settings merge equal parameters, untie tied ones, fold batch norm and
            # transpose kernels. The newer exporter fails on batch norm in training.
            torch.onnx.export(twin, inputs, file, dynamo=False, opset_version=20,
                              training=torch.onnx.TrainingMode.PRESERVE, do_constant_folding=False,
                              keep_initializers_as_inputs=True, input_names=names,
                              dynamic_axes={name: {0: "batch"} for name in names})
        except Error:
            raise
        except Exception as error:
            raise refusal(f"PyTorch cannot export it: {str(error).splitlines()[0]}") from error
    _check_unchanged(module, twin)
    model = onnx.load_from_string(file.getvalue())
    if unused := sorted(set(names) - {each.name for each in model.graph.input}):
        raise refusal(f"the output does not depend on {unused[0]}; leave that out")
    return model, trained, any(issubclass(w.category, torch.jit.TracerWarning) for w in caught)


def _export(module: nn.Module, example: tuple[Tensor, ...], training: bool) -> tuple[Any, set[str]]:
    model, trained, is_suspect = _trace(module, _batch(example, ROWS), training)
    if is_suspect:
        free_batch(model.graph, _trace(module, _batch(example, ROWS + 1), training)[0].graph)
    return model, trained


def _rename(graph: Any, rename: Callable[[str], str]) -> None:
    for node in graph.node:
        node.name = rename(node.name)
        node.input[:], node.output[:] = map(rename, node.input), map(rename, node.output)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, rename)
    for value in [*graph.input, *graph.output]:
        value.name = rename(value.name)


def _add_evaluation(graph: Any, evaluation: Any) -> None:
    """`forward` may do anything by `self.training`. So the file has the graphs of both modes, on
    the same weights, and the flag that Sheaf sets chooses the output."""
    own, shared = {each.name for each in graph.input}, {each.name for each in evaluation.input}
    _rename(evaluation, lambda name: name if not name or name in shared else f"evaluation {name}")
    graph.node.extend(evaluation.node)
    graph.initializer.extend(each for each in evaluation.initializer if each.name not in own)
    graph.initializer.append(numpy_helper.from_array(np.array(False), "training"))
    branches = {
        side: helper.make_graph([helper.make_node("Identity", [part.output[0].name], [side])], side,
                                [], [helper.make_empty_tensor_value_info(side)])
        for side, part in (("then_branch", graph), ("else_branch", evaluation))}
    graph.node.append(helper.make_node("If", ["training"], ["the output"], **branches))
    graph.output[0].CopyFrom(evaluation.output[0])
    graph.output[0].name = "the output"


def _mend(graph: Any, state: dict[str, Tensor]) -> None:
    for tensor in graph.initializer:
        if tensor.name not in state and tensor.name != "training":
            raise refusal(f"{tensor.name} is in the export, but is no parameter or buffer")
        # Tracing moved batch norm's statistics.
        if tensor.name.endswith(STATISTICS):
            tensor.CopyFrom(numpy_helper.from_array(state[tensor.name].cpu().numpy(), tensor.name))
    # Attention's dropout is exported without the flag that turns it on.
    if unflagged := [n for n in graph.node if n.op_type == "Dropout" and len(n.input) == 2]:
        for node in unflagged:
            node.input.append("is training")
        graph.node.insert(0, constant("is training", True))


def _without_weights(model: Any) -> Any:
    return ([(node.op_type, list(node.input), list(node.attribute)) for node in model.graph.node],
            [(tensor.name, list(tensor.dims)) for tensor in model.graph.initializer])


class Export:
    """What sheaf._jobs.Export describes."""

    def __init__(self, keys: dict[str, Any], shapes: list[tuple[int, ...]] | None,
                 folder: Path) -> None:
        self._given = keys.pop("torch")
        self._module = module = getattr(self._given, "_orig_mod", self._given)  # of torch.compile
        _check(module)
        with torch.random.fork_rng([]), torch.inference_mode(False), torch.enable_grad():
            if (example := keys.pop("example", None)) is not None:
                parts = example if isinstance(example, tuple) else (example,)
                example = tuple(torch.as_tensor(part).detach().cpu() for part in parts)
            elif shapes:
                example = _find_example(module, shapes)
            else:
                raise refusal("set model.input to the shape of one example, or model.example to "
                              "a batch")
            self._model, trained = _export(module, example, True)
            _add_evaluation(self._model.graph, _export(module, example, False)[0].graph)
        _mend(self._model.graph, _state(module))
        self.files = {FILE: self._model.SerializeToString()}
        if not trained:
            raise refusal("the output depends on no parameter that requires a gradient")
        others = [f"!{glob.escape(tensor.name)}" for tensor in self._model.graph.initializer
                  if tensor.name not in trained and tensor.data_type == onnx.TensorProto.FLOAT
                  and all(tensor.dims)]
        self.keys = {"onnx": folder / FILE, **keys,
                     "trainable": ["*", *others, *keys.get("trainable", [])]}

    def differs_only_in_weights(self, earlier: dict[str, bytes]) -> bool:
        return bool(_without_weights(onnx.load_from_string(earlier[FILE]))
                    == _without_weights(self._model))

    def with_weights(self, weights: dict[str, Array]) -> Any:
        with torch.no_grad():
            for name, tensor in _state(self._module).items():
                if name in weights:
                    tensor.copy_(torch.tensor(weights[name]))
        return self._given
