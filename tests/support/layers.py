"""A job's layers in float64 NumPy. They go forward only: gradients are finite differences."""

import math

import numpy as np

from fedavg import compare, softmax, steps


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


ACTIVATIONS = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "leaky_relu": lambda x: np.maximum(x, 0.2 * x),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "selu": lambda x: 1.05070098 * np.where(x > 0, x, 1.67326324 * np.expm1(x)),
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x ** 3))) / 2,
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "silu": lambda x: x * sigmoid(x),
    "swish": lambda x: x * sigmoid(x),
    "softplus": lambda x: np.logaddexp(0, x),
    "softsign": lambda x: x / (1 + abs(x)),
    "exponential": np.exp,
    "sigmoid": sigmoid,
    "hard_sigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "hard_swish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "tanh": np.tanh,
    "softmax": softmax,
    "log_softmax": lambda x: np.log(softmax(x)),
}


class Scope:
    """One layer's view of the weights. It draws those that are missing."""

    def __init__(self, name, weights, moved):
        self.name, self.weights, self.moved = name, weights, moved
        self.inputs, self.masks, self.mask = [], [], None

    def part(self, name):
        return Scope(f"{self.name}/{name}", self.weights, self.moved)

    def get(self, role, *shape):
        name = f"{self.name}/{role}"
        if name not in self.weights:
            draws = np.random.default_rng(len(self.weights)).uniform(-0.6, 0.6, shape)
            draws += role in ("gamma", "moving_variance")
            self.weights[name] = draws.astype(np.float32).astype(float)
        return self.weights[name]


def pair(value):
    return np.broadcast_to(value, 2)


def windows(x, size, strides, padding, dilation=1):
    """[n, rows, columns, channels, height, width], in which padding is NaN."""
    span, strides, dilation = (pair(size) - 1) * pair(dilation) + 1, pair(strides), pair(dilation)
    if padding == "same":
        sizes = np.array(x.shape[1:3])
        missing = np.maximum((-(-sizes // strides) - 1) * strides + span - sizes, 0)
        x = np.pad(x, [(0, 0), *((n // 2, n - n // 2) for n in missing), (0, 0)],
                   constant_values=np.nan)
    view = np.lib.stride_tricks.sliding_window_view(x, span, (1, 2))
    return view[:, ::strides[0], ::strides[1], :, ::dilation[0], ::dilation[1]]


def dense(scope, x, units=None, use_bias=True, tied_to=None, lora_rank=None, lora_alpha=None, **_):
    kernel = (scope.weights[f"{tied_to}/embeddings"].T if tied_to
              else scope.get("kernel", x.shape[-1], units))
    inputs, units = kernel.shape
    if lora_rank:
        kernel = kernel + (lora_alpha or lora_rank) / lora_rank * (
            scope.get("lora_kernel_a", inputs, lora_rank)
            @ scope.get("lora_kernel_b", lora_rank, units))
    return x @ kernel + scope.get("bias", units) if use_bias else x @ kernel


def convolve(x, kernel, strides=1, padding="valid", dilation_rate=1, **_):
    patches = np.nan_to_num(windows(x, kernel.shape[:2], strides, padding, dilation_rate))
    groups = x.shape[-1] // kernel.shape[2]
    parts = zip(np.split(patches, groups, 3), np.split(kernel, groups, 3))
    return np.concatenate([np.einsum("nhwcij,ijcf->nhwf", *part) for part in parts], -1)


def conv2d(scope, x, filters, kernel_size, groups=1, **options):
    kernel = scope.get("kernel", *pair(kernel_size), x.shape[-1] // groups, filters)
    return convolve(x, kernel, **options) + scope.get("bias", filters)


def conv1d(scope, x, filters, kernel_size, strides=1, padding="valid", dilation_rate=1, groups=1,
           **_):
    kernel = scope.get("kernel", np.ravel(kernel_size)[0], x.shape[-1] // groups, filters)
    if padding == "causal":
        x = np.pad(x, [(0, 0), ((len(kernel) - 1) * dilation_rate, 0), (0, 0)])
    y = convolve(x[:, None], kernel[None], strides, padding, dilation_rate)
    return y[:, 0] + scope.get("bias", filters)


def depthwise_conv2d(scope, x, kernel_size, depth_multiplier=1, **options):
    kernel = scope.get("kernel", *pair(kernel_size), x.shape[-1], depth_multiplier)
    y = convolve(x, kernel.reshape(*pair(kernel_size), 1, -1), **options)
    return y + scope.get("bias", y.shape[-1])


def conv2d_transpose(scope, x, filters, kernel_size, strides=1, padding="valid", dilation_rate=1,
                     output_padding=None, **_):
    """The transpose of the matrix of the convolution that would give the shape of `x`."""
    kernel = scope.get("kernel", *pair(kernel_size), filters, x.shape[-1])
    span, steps = (pair(kernel_size) - 1) * pair(dilation_rate) + 1, pair(strides)
    if output_padding is None:
        last = steps if padding == "same" else np.maximum(span, steps)
    else:
        last = (span % 2 if padding == "same" else span) + output_padding
    shape = *((np.array(x.shape[1:3]) - 1) * steps + last), filters
    matrix = convolve(np.eye(np.prod(shape)).reshape(-1, *shape), kernel, strides, padding,
                      dilation_rate)
    y = np.einsum("nhwc,phwc->np", x, matrix).reshape(-1, *shape)
    return y + scope.get("bias", filters)


def pooling1d(reduce):
    return lambda scope, x, pool_size=2, strides=None, padding="valid", **_: reduce(
        windows(x[:, None], [1, pool_size], strides or pool_size, padding), (4, 5))[:, 0]


def pooling(reduce):
    return lambda scope, x, pool_size=2, strides=None, padding="valid", **_: reduce(
        windows(x, pool_size, strides or pool_size, padding), (4, 5))


def along(scope, role, x, axes):
    axes = sorted(np.atleast_1d(axes) % x.ndim)
    tensor = scope.get(role, *(x.shape[axis] for axis in axes))
    return tensor.reshape([size if axis in axes else 1 for axis, size in enumerate(x.shape)])


def affine(scope, x, axis=-1, center=True, scale=True, **_):
    x = x * along(scope, "gamma", x, axis) if scale else x
    return x + along(scope, "beta", x, axis) if center else x


def standardize(x, axes, epsilon=1e-3, **_):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def batch_normalization(scope, x, axis=-1, momentum=0.99, trainable=True, **options):
    mean, variance = (along(scope, role, x, axis) for role in ("moving_mean", "moving_variance"))
    if scope.moved is not None and trainable:
        others = tuple(set(range(x.ndim)) - {axis % x.ndim})
        mean, variance = x.mean(others, keepdims=True), x.var(others, keepdims=True)
        for role, seen in (("moving_mean", mean), ("moving_variance", variance)):
            name = f"{scope.name}/{role}"
            before = scope.moved.get(name, scope.weights[name])
            scope.moved[name] = momentum * before + (1 - momentum) * seen.ravel()
    return affine(scope, (x - mean) / np.sqrt(variance + options.get("epsilon", 1e-3)), axis,
                  **options)


def group_normalization(scope, x, groups, **options):
    groups = x.shape[-1] if groups == -1 else groups
    grouped = x.reshape(len(x), -1, groups, x.shape[-1] // groups)
    return affine(scope, standardize(grouped, (1, 3), **options).reshape(x.shape), **options)


def layer_normalization(scope, x, axis=-1, **options):
    return affine(scope, standardize(x, tuple(np.atleast_1d(axis)), **options), axis, **options)


def rms_normalization(scope, x, axis=-1, epsilon=1e-6, **_):
    squares = (x * x).mean(tuple(np.atleast_1d(axis)), keepdims=True)
    return x / np.sqrt(squares + epsilon) * along(scope, "scale", x, axis)


def recur(scope, cell, inputs, state, go_backwards=False, return_sequences=False, **_):
    mask = np.ones(inputs.shape[:2], bool) if scope.mask is None else scope.mask
    if go_backwards:
        inputs, mask = inputs[:, ::-1], mask[:, ::-1]
    scope.mask, outputs = None if scope.mask is None else mask, []
    for step, is_real in zip(inputs.swapaxes(0, 1), mask.T):
        state = np.where(is_real[:, None], cell(step, *state), state)
        outputs.append(state[0])
    return np.stack(outputs, 1) if return_sequences else state[0]


def lstm(scope, x, units, activation="tanh", recurrent_activation="sigmoid", **options):
    squash, gate = ACTIVATIONS[activation], ACTIVATIONS[recurrent_activation]
    inputs = dense(scope, x, 4 * units, **options)
    kernel = scope.get("recurrent_kernel", units, 4 * units)

    def cell(step, hidden, memory):
        enter, forget, candidate, leave = np.split(step + hidden @ kernel, 4, 1)
        memory = gate(forget) * memory + gate(enter) * squash(candidate)
        return gate(leave) * squash(memory), memory
    return recur(scope, cell, inputs, np.zeros((2, len(x), units)), **options)


def gru(scope, x, units, activation="tanh", recurrent_activation="sigmoid", reset_after=True,
        use_bias=True, **options):
    squash, gate = ACTIVATIONS[activation], ACTIVATIONS[recurrent_activation]
    bias = np.zeros((2, 3 * units))
    if use_bias:
        bias[:1 + reset_after] = scope.get("bias", *[2] * reset_after, 3 * units)
    inputs = x @ scope.get("kernel", x.shape[-1], 3 * units) + bias[0]
    kernel = scope.get("recurrent_kernel", units, 3 * units)

    def cell(step, hidden):
        own, inner = np.split(step, 3, 1), np.split(hidden @ kernel + bias[1], 3, 1)
        update, reset = gate(own[0] + inner[0]), gate(own[1] + inner[1])
        recalled = reset * inner[2] if reset_after else (reset * hidden) @ kernel[:, 2 * units:]
        return [update * hidden + (1 - update) * squash(own[2] + recalled)]
    return recur(scope, cell, inputs, np.zeros((1, len(x), units)), **options)


def both_ways(run):
    def layer(scope, x, bidirectional=False, **options):
        forward = run(scope, x, **options)
        if not bidirectional:
            return forward
        other = scope.part("backward")
        other.mask = None if scope.mask is None else scope.mask[:, ::-1]
        backward = run(other, x[:, ::-1], **options)
        return np.concatenate([forward, backward[:, ::-1] if backward.ndim == 3 else backward], -1)
    return layer


def multiply(scope, x, **_):
    return np.stack([math.prod(rows) for rows in zip(*scope.inputs)])


def embedding(scope, x, input_dim, output_dim, mask_zero=False, **_):
    scope.mask = x != 0 if mask_zero else None
    return scope.get("embeddings", input_dim, output_dim)[x]


def position_embedding(scope, x, sequence_length=None, **_):
    return x + scope.get("embeddings", sequence_length or x.shape[1], x.shape[2])[:x.shape[1]]


def sine_position_encoding(scope, x, max_wavelength=10000, **_):
    steps, features = np.indices(x.shape[1:])
    angles = steps / max_wavelength ** (features // 2 * 2 / x.shape[2])
    return x + np.where(features % 2, np.cos(angles), np.sin(angles))


def dense_part(scope, part, x, units, lora_targets=("query", "value"), lora_rank=None, **options):
    return dense(scope.part(part), x, units, lora_rank=part in lora_targets and lora_rank,
                 **options)


def multi_head_attention(scope, x, num_heads, key_dim=None, value_dim=None, use_causal_mask=False,
                         **options):
    key_dim = key_dim or x.shape[-1] // num_heads
    sources = [x, *scope.inputs[1:]]
    query, value, key = (
        dense_part(scope, part, source, num_heads * width, **options).reshape(
            len(x), -1, num_heads, width)
        for part, source, width in zip(("query", "value", "key"), sources + 2 * sources[-1:],
                                       (key_dim, value_dim or key_dim, key_dim)))
    weights = np.exp(np.einsum("nqhd,nkhd->nhqk", query, key) / math.sqrt(key_dim))
    keys, scope.mask = scope.masks[len(sources) > 1], scope.masks[0]
    weights = weights if keys is None else weights * keys[:, None, None]
    weights = np.tril(weights) if use_causal_mask else weights
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    mixed = np.einsum("nhqk,nkhd->nqhd", weights, value).reshape(*x.shape[:2], -1)
    return dense_part(scope, "attention_output", mixed, x.shape[-1], **options)


def transformer_block(scope, x, intermediate_dim, activation="relu", normalize_first=False,
                      layer_norm_epsilon=1e-5, **options):
    def feedforward(x):
        inner = dense_part(scope, "intermediate", x, intermediate_dim, **options)
        return dense_part(scope, "output", ACTIVATIONS[activation](inner), x.shape[-1], **options)

    def norm(name, x):
        return layer_normalization(scope.part(name), x, epsilon=layer_norm_epsilon)

    for name, half in [("attention_norm", lambda x: multi_head_attention(scope, x, **options)),
                       ("feedforward_norm", feedforward)]:
        x = x + half(norm(name, x)) if normalize_first else norm(name, x + half(x))
    return x


def over_steps(reduce):
    def pool(scope, x, **_):
        masks = np.ones(x.shape[:2], bool) if scope.mask is None else scope.mask
        return np.stack([reduce(row[mask], 0) if mask.any() else 0 * row[0]
                         for row, mask in zip(x, masks)])
    return pool


def concatenate(scope, x, axis=-1, **_):
    if axis % x.ndim == 1 and scope.mask is not None:
        scope.mask = np.hstack([np.ones(each.shape[:2], bool) if mask is None else mask
                                for each, mask in zip(scope.inputs, scope.masks)])
    return np.concatenate(scope.inputs, axis)


def zero_padding2d(scope, x, padding=1, **_):
    widths = padding if isinstance(padding, list) else [padding] * 2
    return np.pad(x, [(0, 0), *map(pair, widths), (0, 0)])


LAYERS = {
    **{layer.__name__: layer for layer in (
        embedding, position_embedding, sine_position_encoding, multi_head_attention,
        transformer_block, concatenate, multiply, zero_padding2d)},
    "add": lambda scope, x, **_: sum(scope.inputs),
    **{layer.__name__: layer for layer in (dense, conv2d, batch_normalization,
                                           group_normalization, layer_normalization,
                                           rms_normalization)},
    "lstm": both_ways(lstm),
    "gru": both_ways(gru),
    **dict.fromkeys(["activation", "softmax", "dropout"], lambda scope, x, **_: x),
    **{layer.__name__: layer for layer in (conv1d, depthwise_conv2d, conv2d_transpose)},
    "max_pooling1d": pooling1d(np.nanmax),
    "average_pooling1d": pooling1d(np.nanmean),
    "max_pooling2d": pooling(np.nanmax),
    "average_pooling2d": pooling(np.nanmean),
    "global_average_pooling1d": over_steps(np.mean),
    "global_max_pooling1d": over_steps(np.max),
    "global_max_pooling2d": lambda scope, x, **_: x.max((1, 2)),
    "global_average_pooling2d": lambda scope, x, keepdims=False, **_: x.mean(
        (1, 2), keepdims=keepdims),
    "flatten": lambda scope, x, **_: x.reshape(len(x), -1),
}


def forward_with_mask(model, weights, x, moved=None):
    """In training, `moved` is a dict that gets the new statistics."""
    outputs, last = {"input": (x, None)}, "input"
    for name, layer, activation in steps(model):
        scope = Scope(layer.get("shares", name), weights, moved)
        scope.inputs, scope.masks = zip(*map(outputs.get, np.atleast_1d(layer.get("inputs", last))))
        scope.mask = next((mask for mask in scope.masks if mask is not None), None)
        x = LAYERS[layer["type"]](scope, scope.inputs[0], **layer)
        if layer["type"] not in ("lstm", "gru", "transformer_block"):
            x = ACTIVATIONS[activation](x)
        outputs[name], last = (x, scope.mask if x.ndim == 3 else None), name
    return outputs[last]


def forward(model, weights, x, moved=None):
    return forward_with_mask(model, weights, x, moved)[0]


def masked_loss(model, weights, x, y, moved=None):
    outputs, mask = forward_with_mask(model, weights, x, moved)
    real = slice(None) if mask is None else mask
    return compare(model["loss"], outputs[real], y[real])[0]["loss"]


def gradient(loss, tensor):
    """Of `loss()`, which reads `tensor`."""
    slopes = np.empty(tensor.shape)
    for index, middle in np.ndenumerate(tensor):
        tensor[index] = middle + 1e-6
        above = loss()
        tensor[index] = middle - 1e-6
        slopes[index] = (above - loss()) / 2e-6
        tensor[index] = middle
    return slopes


def descend(model, weights, x, y, run=forward, frozen=()):
    """The weights after one step of SGD at a rate of 1."""
    def loss():
        if run is forward:
            return masked_loss(model, weights, x, y, {})
        return compare(model["loss"], run(model, weights, x, {}), y)[0]["loss"]

    moved = {}
    run(model, weights, x, moved)
    return {name: moved.get(name, tensor) if "moving" in name or name.startswith(frozen)
            else tensor - gradient(loss, tensor) for name, tensor in weights.items()}
