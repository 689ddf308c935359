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
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "silu": lambda x: x * sigmoid(x),
    "swish": lambda x: x * sigmoid(x),
    "softplus": lambda x: np.logaddexp(0, x),
    "softsign": lambda x: x / (1 + abs(x)),
    "exponential": np.exp,
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "softmax": softmax,
    "log_softmax": lambda x: np.log(softmax(x)),
}


class Scope:
    """One layer's view of the weights. It draws those that are missing."""

    def __init__(self, name, weights, moved):
        self.name, self.weights, self.moved = name, weights, moved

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


def dense(scope, x, units, use_bias=True, **_):
    x = x @ scope.get("kernel", x.shape[-1], units)
    return x + scope.get("bias", units) if use_bias else x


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


def lstm(scope, x, units, activation="tanh", recurrent_activation="sigmoid", go_backwards=False,
         return_sequences=False, **options):
    squash, gate = ACTIVATIONS[activation], ACTIVATIONS[recurrent_activation]
    inputs = dense(scope, x, 4 * units, **options).swapaxes(0, 1)
    kernel, outputs = scope.get("recurrent_kernel", units, 4 * units), []
    hidden = cell = np.zeros((len(x), units))
    for step in inputs[::-1] if go_backwards else inputs:
        enter, forget, candidate, leave = np.split(step + hidden @ kernel, 4, 1)
        cell = gate(forget) * cell + gate(enter) * squash(candidate)
        hidden = gate(leave) * squash(cell)
        outputs.append(hidden)
    return np.stack(outputs, 1) if return_sequences else hidden


LAYERS = {
    **{layer.__name__: layer for layer in (dense, conv2d, batch_normalization,
                                           group_normalization, layer_normalization, lstm)},
    **dict.fromkeys(["activation", "softmax", "dropout"], lambda scope, x, **_: x),
    **{layer.__name__: layer for layer in (conv1d, depthwise_conv2d, conv2d_transpose)},
    "max_pooling1d": pooling1d(np.nanmax),
    "average_pooling1d": pooling1d(np.nanmean),
    "max_pooling2d": pooling(np.nanmax),
    "average_pooling2d": pooling(np.nanmean),
    "global_average_pooling1d": lambda scope, x, **_: x.mean(1),
    "global_average_pooling2d": lambda scope, x, keepdims=False, **_: x.mean(
        (1, 2), keepdims=keepdims),
    "flatten": lambda scope, x, **_: x.reshape(len(x), -1),
    "embedding": lambda scope, x, input_dim, output_dim, **_: scope.get(
        "embeddings", input_dim, output_dim)[x],
}


def forward(model, weights, x, moved=None):
    """In training, `moved` is a dict that gets the new statistics."""
    for name, layer, activation in steps(model):
        x = LAYERS[layer["type"]](Scope(layer.get("shares", name), weights, moved), x, **layer)
        x = x if layer["type"] == "lstm" else ACTIVATIONS[activation](x)
    return x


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
        return compare(model["loss"], run(model, weights, x, {}), y)[0]["loss"]

    moved = {}
    run(model, weights, x, moved)
    return {name: moved.get(name, tensor) if "moving" in name or name.startswith(frozen)
            else tensor - gradient(loss, tensor) for name, tensor in weights.items()}
