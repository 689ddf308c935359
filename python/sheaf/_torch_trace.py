"""A module's forward pass, while PyTorch's exporter traces it.

The exporter records values, and loses whatever only the gradient would show. So each call is
watched here. A few are written in another way that exports, and the rest of that kind are refused.
"""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from sheaf._errors import InvalidError

TO_PYTHON = {"item", "tolist", "numpy", "__array__", "__bool__", "__int__", "__float__",
             "__index__", "__contains__", "equal", "allclose", "is_nonzero"}
DETACH = {"detach", "detach_", "data", "tensor", "new_tensor"}
RANDOM = {"rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like",
          "bernoulli", "bernoulli_", "multinomial", "normal", "normal_", "uniform_"}
OF_SHAPE = {"size", "shape", "numel", "__len__"}


def refusal(text: str) -> InvalidError:
    return InvalidError(f"model.torch: {text}")


def _tensors(thing: Any) -> Iterator[Tensor]:
    if isinstance(thing, Tensor):
        yield thing
    elif isinstance(thing, (list, tuple, dict)):
        for part in thing.values() if isinstance(thing, dict) else thing:
            yield from _tensors(part)


def _users_line() -> str:
    ours = str(Path(torch.__file__).parent), str(Path(__file__).parent)
    frames = [frame for frame in traceback.extract_stack() if not frame.filename.startswith(ours)]
    return f"{frames[-1].filename}:{frames[-1].lineno}" if frames else "forward"


def _ancestors(tensors: list[Tensor]) -> set[Any]:
    """The nodes of autograd's graph that lead to these. A parameter's has it as `variable`."""
    seen: set[Any] = set()
    due = [torch.autograd.graph.get_gradient_edge(t).node for t in tensors if t.requires_grad]
    while due:
        if (node := due.pop()) is not None and node not in seen:
            seen.add(node)
            due += [earlier for earlier, _ in node.next_functions]
    return seen


def _dropout_of_channels(input: Tensor, p: float = 0.5, training: bool = True,
                         inplace: bool = False) -> Tensor:
    corner = input[(slice(None),) * 2 + (slice(1),) * (input.dim() - 2)]
    return input * functional.dropout(torch.ones_like(corner), p, training)


def _batch_norm(input: Tensor, running_mean: Tensor | None, running_var: Tensor | None,
                weight: Tensor | None = None, bias: Tensor | None = None, training: bool = False,
                momentum: float = 0.1, eps: float = 1e-5) -> Tensor:
    """ONNX's always has running statistics, and would use them in evaluation."""
    if running_mean is not None:
        return functional.batch_norm(input, running_mean, running_var, weight, bias, training,
                                     momentum, eps)
    axes, shape = [0, *range(2, input.dim())], [-1] + [1] * (input.dim() - 2)
    centred = input - input.mean(axes, keepdim=True)
    result = centred / (centred.mul(centred).mean(axes, keepdim=True) + eps).sqrt()
    result = result if weight is None else result * weight.reshape(shape)
    return result if bias is None else result + bias.reshape(shape)


def _rms_norm(input: Tensor, normalized_shape: list[int], weight: Tensor | None = None,
              eps: float | None = None) -> Tensor:
    """The exporter lacks it."""
    square = input.pow(2).mean(list(range(-len(normalized_shape), 0)), keepdim=True)
    result = input * torch.rsqrt(square + (torch.finfo(input.dtype).eps if eps is None else eps))
    return result if weight is None else result * weight


def _like_zeros(draw: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """ONNX's RandomUniform and RandomNormal cannot take their shape from the batch."""
    def run(*sizes: Any, generator: Any = None, **options: Any) -> Tensor:
        return draw(torch.zeros(*sizes, **options))

    return run


def _random_integers(*given: Any, **options: Any) -> Tensor:
    named = [options[name] for name in ("low", "high", "size") if name in options]
    low, high, size = [0, *given, *named][-3:]
    drawn = (torch.rand_like(torch.zeros(size)) * (high - low)).long().clamp(max=high - low - 1)
    return (drawn + low).to(options.get("dtype") or torch.int64)


def _layer_by_layer(function: Callable[..., Any]) -> Callable[..., Any]:
    """ONNX's recurrent ops have no dropout between their layers."""
    def run(*arguments: Any) -> Any:
        if isinstance(arguments[3], list) or not (arguments[5] and arguments[6]):
            return function(*arguments)
        x, state, weights, biased, layers, p, _, both_ways, batch_first = arguments
        ways, share, finals = 1 + both_ways, len(weights) // layers, []
        for layer in range(layers):
            rows = slice(layer * ways, (layer + 1) * ways)
            x, *final = function(
                functional.dropout(x, p) if layer else x,
                state[rows] if isinstance(state, Tensor) else [part[rows] for part in state],
                weights[layer * share:(layer + 1) * share], biased, 1, 0.0, True, both_ways,
                batch_first)
            finals.append(final)
        return x, *map(torch.cat, zip(*finals))

    return run


class _Views:
    """The exporter follows a change in place to the tensor that was indexed, and to no other that
    shares the memory. PyTorch counts changes for all of those together, as their version."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[Tensor, int]] = {}
        self._indexed: dict[int, Tensor] = {}

    def _is_behind(self, tensor: Tensor) -> bool:
        return id(tensor) in self._seen and self._seen[id(tensor)][1] != tensor._version

    def behind(self, tensors: list[Tensor]) -> list[bool]:
        """For each, whether an export would have its value from before a change."""
        return [self._is_behind(tensor) for tensor in tensors]

    def note(self, current: list[Tensor]) -> None:
        """The export has the values that these have now."""
        for tensor in current:
            if self._is_behind(tensor) and id(tensor) in self._indexed:
                self.note([self._indexed[id(tensor)]])
            if not tensor.is_inference():
                self._seen[id(tensor)] = tensor, tensor._version

    def note_index(self, whole: Tensor, arguments: Any, part: Tensor) -> None:
        """An index that adds an axis is not followed."""
        items = [item for each in arguments
                 for item in (each if isinstance(each, tuple) else [each])]
        if part is not whole and id(part) in self._seen and all(i is not None for i in items):
            self._indexed[id(part)] = whole


def _changed_through_view(place: str) -> InvalidError:
    return refusal(f"{place}: a tensor was changed in place through another view of its memory, "
                   "which an export loses; use ops that are not in place")


class Watcher(TorchFunctionMode):
    """For one forward pass. `conclude` says what it found."""

    def __init__(self, module: torch.nn.Module, inputs: tuple[Tensor, ...]) -> None:
        super().__init__()
        self._names = {id(tensor): name for name, tensor in module.named_parameters()}
        # The tensors are kept, or else their ids would be used again.
        self._varying = {id(tensor): tensor for tensor in (*inputs, *module.parameters())}
        self._cuts: list[tuple[list[Tensor], str]] = []
        self._views = _Views()
        self._uniform: set[int] = set()
        self._padded: set[int] = set()
        self._unpadded: set[int] = set()
        self._rewrites: dict[Any, Callable[..., Any]] = {
            functional.embedding: self._embedding, functional.batch_norm: _batch_norm,
            functional.dropout1d: _dropout_of_channels, functional.dropout2d: _dropout_of_channels,
            functional.dropout3d: _dropout_of_channels, torch.randint: _random_integers,
            functional.rms_norm: _rms_norm, torch.rms_norm: _rms_norm,
            torch.rand: _like_zeros(torch.rand_like), torch.randn: _like_zeros(torch.randn_like),
            **{f: _layer_by_layer(f) for f in (torch.lstm, torch.gru, torch.rnn_tanh)}}

    def __torch_function__(self, function: Any, types: Any, args: Any = (),
                           kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        name = function.__self__.__name__ if name == "__get__" else name
        given = list(_tensors([args, kwargs]))
        varies = any(id(tensor) in self._varying for tensor in given)
        if varies and name in TO_PYTHON:
            raise refusal(f"{_users_line()}: Python reads a tensor's value here ({name}), and an "
                          "export would fix the answer; use tensor ops, such as torch.where")
        if name == "register_hook":
            raise refusal(f"{_users_line()}: a hook on a gradient cannot be exported")
        behind = self._views.behind(given)
        result = self._rewrites.get(function, function)(*args, **kwargs or {})
        made = list(_tensors(result))
        self._views.note([t for t, is_behind in zip(given, behind) if not is_behind] + made)
        if name in ("__getitem__", "select") and made:
            self._views.note_index(given[0], args[1:], result)
        if name in RANDOM:
            self._varying.update({id(tensor): tensor for tensor in made})
            self._uniform.update(map(id, made if name == "rand" else ()))
        if name == "new_tensor":  # it reads only the dtype of the first
            given, behind = given[1:], behind[1:]
            varies = any(id(tensor) in self._varying for tensor in given)
        elif name in OF_SHAPE or name.endswith("_like") or name.startswith("new_"):
            return result
        if any(behind) and (made or name == "__setitem__"):
            raise _changed_through_view(_users_line())
        if not made:
            return result
        if varies and not self._is_never(name, args):
            self._varying.update({id(tensor): tensor for tensor in made})
        if name in DETACH or not torch.is_grad_enabled():
            self._cuts.append((given, _users_line()))
        if function is not functional.embedding:
            self._unpadded.update(map(id, given))
        return result

    def _is_never(self, name: str, args: Any) -> bool:
        """Models skip a layer `if torch.rand([]) < rate`, and that rate is usually 0."""
        return (name in ("lt", "__lt__") and len(args) == 2 and id(args[0]) in self._uniform
                and isinstance(args[1], (int, float)) and args[1] == 0)

    def _embedding(self, input: Tensor, weight: Tensor, padding_idx: int | None = None,
                   max_norm: float | None = None, norm_type: float = 2.0,
                   scale_grad_by_freq: bool = False, sparse: bool = False) -> Tensor:
        if max_norm is not None or scale_grad_by_freq:
            raise refusal(f"{self._names.get(id(weight), _users_line())}: an embedding's max_norm "
                          "and scale_grad_by_freq cannot be exported")
        rows = functional.embedding(input, weight)
        if padding_idx is None or not weight.requires_grad:
            self._unpadded.add(id(weight))
            return rows
        # That row has no gradient, so it is a constant.
        self._padded.add(id(weight))
        is_padding = input == padding_idx % int(weight.shape[0])
        row = torch.tensor(weight[padding_idx].tolist())
        return torch.where(is_padding.unsqueeze(-1), row, rows)

    def _parameters_among(self, nodes: set[Any]) -> set[str]:
        leaves = {id(getattr(node, "variable", None)) for node in nodes}
        return {name for key, name in self._names.items() if key in leaves}

    def conclude(self, output: Tensor) -> set[str]:
        """The parameters that PyTorch would train."""
        if any(self._views.behind([output])):
            raise _changed_through_view("the output")
        nodes = _ancestors([output])
        trained = self._parameters_among(nodes)
        for node in nodes:
            if isinstance(node, torch.autograd.function.BackwardCFunction):
                raise refusal(f"{type(node).__name__.removesuffix('Backward')} has a backward pass "
                              "of its own, which cannot be exported")
        for key in self._padded - (self._names.keys() - self._unpadded):
            raise refusal(f"{self._names.get(key, 'an embedding')} has a padding_idx, but its "
                          "table is tied or computed; set padding_idx to None")
        for tensors, place in self._cuts:
            if both := sorted(self._parameters_among(_ancestors(tensors)) & trained):
                raise refusal(f"{place}: detach or no_grad stops a part of the gradient of "
                              f"{', '.join(both)}, which cannot be exported")
        return trained
