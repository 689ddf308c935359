"""Small graphs of each ONNX op, with what NumPy says that they give. The fuzzer starts from them.

A graph reads `x`, whose first axis is open, and gives `y` and perhaps `z`.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from onnx_files import graph, model, node

RNG = np.random.default_rng(5)
CASES = []


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def ints(*items):
    return np.array(items, np.int64)


def case(nodes, x, *expected, opset=20, **constants):
    outputs = " ".join("yz"[:len(expected)])
    content = model(nodes, {"x": (x.dtype.name, "n", *x.shape[1:])}, constants, outputs,
                    opset=opset)
    CASES.append((content, x, expected))


def one(op, x, expected, *constants, opset=20, **attributes):
    """A constant that is None is left out. A tuple is the two outputs."""
    expected = expected if isinstance(expected, tuple) else (expected,)
    named = {f"c{i}": each for i, each in enumerate(constants) if each is not None}
    inputs = " ".join(f"c{i}" if f"c{i}" in named else "-" for i in range(len(constants)))
    case([node(op, f"x {inputs}", " ".join("yz"[:len(expected)]), **attributes)], x, *expected,
         opset=opset, **named)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def normalized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def windows(x, taps, pads, strides, dilations, fill=0.0):
    """[batch, channels, places..., taps...]"""
    rank = len(taps)
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:])], constant_values=fill)
    reach = [(k - 1) * d + 1 for k, d in zip(taps, dilations)]
    return sliding_window_view(x, reach, range(2, 2 + rank))[
        (..., *(slice(None, None, step) for step in (*strides, *dilations)))]


def conv(x, w, pads, strides, dilations, groups=1):
    rank = w.ndim - 2
    seen = np.split(windows(x, w.shape[2:], pads, strides, dilations), groups, 1)
    axes = [1, *range(-rank, 0)]
    return np.moveaxis(np.concatenate([np.tensordot(a, b, (axes, axes)) for a, b in zip(
        seen, np.split(w, groups))], -1), -1, 1)


def elementwise():
    x, b, f = normal(2, 3), normal(3), np.float32
    erf, soft, flags = np.vectorize(math.erf), np.log1p(np.exp(x)), x > 0
    for op, y in dict(
            Abs=abs(x), Ceil=np.ceil(x), Cos=np.cos(x), Erf=erf(x), Exp=np.exp(x), Neg=-x,
            Floor=np.floor(x), HardSwish=x * np.clip(x / 6 + .5, 0, 1), IsNaN=x != x, Identity=x,
            Mish=x * np.tanh(soft), Reciprocal=1 / x, Relu=x * flags, Round=x.round(), Dropout=x,
            Sigmoid=sigmoid(x), Sign=np.sign(x), Sin=np.sin(x), Softplus=soft, Tan=np.tan(x),
            Softsign=x / (1 + abs(x)), Tanh=np.tanh(x), Swish=x * sigmoid(x), IsInf=x != x,
            Celu=np.where(flags, x, np.expm1(x)), ThresholdedRelu=x * (x > 1),
            Selu=1.050701 * np.where(flags, x, 1.673263 * np.expm1(x)),
            Gelu=x * (1 + erf(x / 2**.5)) / 2, HardSigmoid=np.clip(.2 * x + .5, 0, 1)).items():
        one(op, x, y)
    for op, y in dict(
            Add=x + b, Sub=x - b, Mul=x * b, Div=x / b, Equal=x == b, Greater=x > b, Less=x < b,
            GreaterOrEqual=x >= b, LessOrEqual=x <= b, PRelu=np.where(flags, x, x * b), Sum=x + b,
            Max=np.maximum(x, b), Min=np.minimum(x, b), Mean=(x + b) / 2).items():
        one(op, x, y, b)
    for op, y in dict(And=flags & (b > 0), Or=flags | (b > 0), Xor=flags ^ (b > 0)).items():
        one(op, flags, y, b > 0)
    one("Not", flags, ~flags)
    one("Where", flags, np.where(flags, b, x), b, x)
    one("Log", abs(x), np.log(abs(x)))
    one("Sqrt", abs(x), np.sqrt(abs(x)))
    one("Elu", x, np.where(flags, x, 2 * np.expm1(x)), alpha=2.)
    one("LeakyRelu", x, np.where(flags, x, x / 4), alpha=.25)
    one("Clip", x, np.minimum(x, .5), None, f(.5))
    one("Clip", x, np.clip(x, -.5, .25), opset=9, min=-.5, max=.25)
    one("Pow", x, x**3, np.int64(3))
    one("Cast", x * 4, (x * 4).astype(np.int32), to=6)
    one("CastLike", flags, flags.astype(f), b)
    one("Tanh", x.astype(np.float16), np.tanh(x.astype(np.float16)))
    whole, by = ints(7, -7, 7, -7, 6), ints(2, 2, -2, -2, -3)
    one("Div", whole, ints(3, -3, -3, 3, -2), by)
    one("Mod", whole, whole % by, by)
    one("Mod", whole, np.fmod(whole, by), by, fmod=1)
    one("RandomUniformLike", x, np.full((2, 3), 2.), low=2., high=2.)
    one("RandomNormalLike", x, np.full((2, 3), 3.), mean=3., scale=0.)


def shapes():
    x = normal(2, 4, 3)
    one("Shape", x, ints(2, 4), end=-1)
    one("Size", x, np.int64(24))
    one("Reshape", x, x.reshape(2, 2, 6), ints(0, 2, -1))
    one("Flatten", x, x.reshape(8, 3), axis=-1)
    one("Flatten", x, x.reshape(1, 24), axis=0)
    one("Transpose", x, x.T)
    one("Unsqueeze", x, x[None, ..., None], ints(-1, 0))
    one("Squeeze", x[:, :1], x[:, 0])
    one("Squeeze", x[:, :1], x[:, 0], opset=11, axes=[1])
    one("Expand", x[:, :1], np.broadcast_to(x[:, :1], (3, 2, 5, 3)), ints(3, 1, 5, 1))
    one("Tile", x, np.tile(x, (2, 1, 3)), ints(2, 1, 3))
    one("DepthToSpace", x[..., None], x.reshape(2, 2, 2, 3).transpose(0, 3, 1, 2).reshape(
        2, 1, 6, 2), blocksize=2)
    rows = [node("Shape", "x", "s"), node("Constant", "", "zero", value_int=0),
            node("Gather", "s zero", "n")]
    case([*rows, node("ConstantOfShape", "s", "y", value=ints(7))], x, np.full(x.shape, 7))
    case([*rows, node("Range", "zero n one", "y"), node("Range", "n zero back", "z")], x,
         ints(0, 1), ints(2, 1), one=np.int64(1), back=np.int64(-1))
    case([*rows, node("Mul", "s factors", "t"), node("Equal", "t open", "e"),
          node("Where", "e ones t", "u"), node("Expand", "c u", "y")], x,
         np.full((6, 1, 3), 2.), factors=ints(3, -1, 1), open=ints(-4), ones=ints(1),
         c=np.float32(2))
    case([node("Shape", "x", "s", start=2), node("Equal", "s c", "e"),
          node("If", "e", "y", then_branch=graph([node("Neg", "x", "a")], outputs="a"),
               else_branch=graph([node("Abs", "x", "b")], outputs="b"))], x, -x, c=ints(3))


def indexing():
    x, f = normal(2, 5, 3), np.float32
    one("Slice", x, x[:, 3::-2, 1:], ints(-2, 1), ints(-99, 99), ints(1, -1), ints(-2, 1))
    one("Slice", x, x[1:], opset=9, starts=[-1], ends=[9])
    one("Split", x, (x[:, :3], x[:, 3:]), axis=1, num_outputs=2)
    one("Split", x, (x[..., :1], x[..., 1:]), ints(1, 2), axis=-1)
    case([node("SplitToSequence", "x c", "s", axis=1), node("SequenceAt", "s i", "y"),
          node("Concat", "y x", "z", axis=-2)], x, x[:, 4:], np.concatenate([x[:, 4:], x], 1),
         c=np.int64(2), i=np.int64(-1))
    one("Gather", x, x[:, [[-1, 0]]], ints([-1, 0]), axis=1)
    one("GatherND", x, x[[0, 1], [-1, 2]], ints([-1], [2]), batch_dims=1)
    places = RNG.integers(-5, 5, (2, 2, 3))
    one("GatherElements", x, np.take_along_axis(x, places, 1), places, axis=1)
    changed = x.copy()
    changed[1, -1] = 9
    one("ScatterND", x, changed, ints([1, -1]), np.full((1, 3), 9, f))
    one("Trilu", x, np.tril(x, -1), np.int64(-1), upper=0)
    for mode in ("reflect", "edge", "wrap"):
        one("Pad", x, np.pad(x, [(0, 0), (2, 3), (0, 0)], mode), ints(2, 3), None, ints(1),
            mode=mode)
    one("Pad", x, np.pad(x[:, 1:], [(1, 0), (0, 2), (0, 0)], constant_values=4),
        ints(1, -1, 0, 0, 2, 0), f(4))


def reductions():
    x = abs(normal(2, 4, 3))
    moved = x.transpose(2, 0, 1)
    for op, y in dict(L1=moved.sum(2), L2=np.linalg.norm(moved, axis=2), Max=moved.max(2),
                      LogSum=np.log(moved.sum(2)), LogSumExp=np.log(np.exp(moved).sum(2)),
                      Mean=moved.mean(2), Min=moved.min(2), Prod=moved.prod(2), Sum=moved.sum(2),
                      SumSquare=(moved**2).sum(2)).items():
        case([node("Transpose", "x", "t", perm=[2, 0, 1]), node(f"Reduce{op}", "t c", "z"),
              node(f"Reduce{op}", "t c", "y", keepdims=0)], x, y, y[..., None], c=ints(-1))
    one("ReduceSum", x, x.sum(keepdims=True))
    one("ReduceSum", x, x, noop_with_empty_axes=1)
    one("GlobalAveragePool", x, x.mean(2, keepdims=True))
    one("GlobalMaxPool", x, x.max(2, keepdims=True))
    one("ArgMax", ints([1, 3, 3]), ints([2]), axis=1, select_last_index=1)
    one("ArgMin", x, x.argmin(0), keepdims=0)
    one("TopK", x, (-np.sort(-x)[..., :2], np.argsort(-x)[..., :2]), ints(2))
    one("TopK", x, (np.sort(x, 1)[:, :2], np.argsort(x, 1)[:, :2]), ints(2), axis=1, largest=0)
    one("CumSum", x, x[:, ::-1].cumsum(1)[:, ::-1] - x, np.int64(1), exclusive=1, reverse=1)
    one("Softmax", x, softmax(x, 1), axis=1)
    one("Softmax", x, softmax(x, (1, 2)), opset=11)
    one("LogSoftmax", x, np.log(softmax(x, -1)))


def networks():
    x, w, a, b = normal(2, 4, 3), normal(3, 3), normal(4), normal(4)
    one("MatMul", x, x @ w, w)
    one("Gemm", x[0], 2 * x[0] @ w.T + w[0] / 2, w, w[0], alpha=2., beta=.5, transB=1)
    for equation, others in (("bij,jk->kb", [w]), ("...j,kj", [w]), ("bij->ji", []),
                             ("bij,bkj,k->bi", [x, a])):
        one("Einsum", x, np.einsum(equation, x, *others), *others, equation=equation)
    one("LayerNormalization", x, (normalized(x, (1, 2)) * x[0], x.mean((1, 2), keepdims=True)),
        x[0], axis=1)
    one("RMSNormalization", x, x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * w[0], w[0])
    scale, bias = a[:, None], b[:, None]
    one("InstanceNormalization", x, normalized(x, 2) * scale + bias, a, b)
    grouped = normalized(x.reshape(2, 2, 6), 2)
    one("GroupNormalization", x, grouped.reshape(x.shape) * scale + bias, a, b, opset=21,
        num_groups=2)
    case([node("Reshape", "x c", "r"), node("InstanceNormalization", "r a b", "y")], x,
         grouped * scale[:2] + bias[:2], c=ints(0, 2, -1), a=a[:2], b=b[:2])
    one("BatchNormalization", x, (x - bias) / np.sqrt(scale**2 + 1e-5) * scale + bias, a, b, b,
        a * a)
    one("BatchNormalization", x, (normalized(x, (0, 2)) * scale + bias, (b + x.mean((0, 2))) / 2),
        a, b, b, a * a, training_mode=1, momentum=.5)


def images():
    for rank in (1, 2, 3):
        x, w, b = normal(2, 4, *[5, 4, 3][:rank]), normal(2, 2, *[2] * rank), normal(2)
        for dilation in (1, 2):
            how = dict(pads=[1] * rank + [0] * rank, strides=[2] * rank,
                       dilations=[dilation] * rank)
            one("Conv", x, conv(x, w, **how, groups=2) + b.reshape(2, *[1] * rank), w, b, group=2,
                **how)
            taps, seen = tuple(range(-rank, 0)), windows(x, [2] * rank, **how, fill=np.nan)
            one("MaxPool", x, np.nanmax(seen, taps), kernel_shape=[2] * rank, **how)
            one("AveragePool", x, np.nanmean(seen, taps), kernel_shape=[2] * rank, **how)
    x, w = normal(2, 2, 5), normal(2, 2, 2)
    one("Conv", x, conv(x, w, [1, 0], [1], [1]), w, auto_pad="SAME_LOWER")
    one("AveragePool", x, windows(x, [3], [1, 2], [3], [1]).sum(-1) / 3, kernel_shape=[3],
        strides=[3], pads=[1, 1], ceil_mode=1, count_include_pad=1)
    seen = windows(x, [2], [0, 1], [2], [1], -9)
    one("MaxPool", x, (seen.max(-1), seen.argmax(-1) + [0, 2, 4] + 5 * np.arange(4).reshape(
        2, 2, 1)), kernel_shape=[2], strides=[2], ceil_mode=1)
    spread = np.einsum("bci,cfk->bfik", x, w).reshape(2, 2, 10)
    one("ConvTranspose", x, np.pad(spread, [(0, 0), (0, 0), (0, 1)])[..., 1:], w, strides=[2],
        pads=[1, 0], output_padding=[1])
    one("ConvTranspose", x[..., None, None],
        np.pad(spread, [(0, 0), (0, 0), (0, 1)])[..., 1:, None, None], w[..., None, None],
        strides=[2, 1, 1], pads=[1, 0, 0, 0, 0, 0], output_padding=[1, 0, 0])
    one("Resize", x, x.repeat(2, 2), None, np.array([1, 1, 2], np.float32))
    for how, places in (("half_pixel", (np.arange(8) + .5) * 5 / 8 - .5),
                        ("align_corners", np.linspace(0, 4, 8))):
        one("Resize", x, np.apply_along_axis(lambda row: np.interp(places, range(5), row), 2, x),
            None, None, ints(8), axes=[2], mode="linear", coordinate_transformation_mode=how)


def recurrent():
    def lstm(i, s, h, c):
        enter, leave, forget, new = np.split(i + s, 4, -1)
        c = sigmoid(forget) * c + sigmoid(enter) * np.tanh(new)
        return sigmoid(leave) * np.tanh(c), c

    def gru(i, s, h, c):
        update, reset, _ = np.split(sigmoid(i + s), 3, -1)
        return update * h + (1 - update) * np.tanh(i[4:] + reset * s[4:]), c

    x, lengths = normal(2, 3, 2), np.array([3, 2], np.int32)
    for op, gates, cell, more in (("LSTM", 4, lstm, {}),
                                  ("GRU", 3, gru, {"linear_before_reset": 1}),
                                  ("RNN", 1, lambda i, s, h, c: (np.tanh(i + s), c), {})):
        w, r, b = normal(2, 2 * gates, 2), normal(2, 2 * gates, 2), normal(2, 4 * gates)
        first = normal(2, 2, 2)
        outputs, last = np.zeros((2, 3, 2, 2)), first.copy()
        for row, way in np.ndindex(2, 2):
            h, c, biases = first[row, way], 0, np.split(b[way], 2)
            for step in range(lengths[row])[::1 - 2 * way]:
                h, c = cell(w[way] @ x[row, step] + biases[0], r[way] @ h + biases[1], h, c)
                outputs[row, step, way] = last[row, way] = h
        one(op, x, (outputs, last), w, r, b, lengths, first, direction="bidirectional", layout=1,
            **more)


for add_cases in (elementwise, shapes, indexing, reductions, networks, images, recurrent):
    add_cases()
