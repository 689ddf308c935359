"""What record.py asks TensorFlow for: every op of the table, with its attributes."""

import numpy as np
import tensorflow as tf

raw, nn, Dataset = tf.raw_ops, tf.nn, tf.data.Dataset
generator = np.random.RandomState(0)
created = []


def reals(*shape):
    return (generator.randint(-200, 200, shape) / 64).astype("float32")


ARGUMENTS = {
    "x": reals(3, 4), "y": reals(3, 4), "row": reals(4), "cube": reals(2, 3, 4),
    "images": reals(2, 5, 4, 2), "kernel": reals(3, 2, 2, 2), "empty": reals(0, 2),
    "n": np.array(3, "int32"), "flag": np.array(True), "labels": np.array([2, 0, 2], "int32"),
    "ints": np.array([7, -7, 8, -1, 7], "int32"), "words": np.array([b"b", b"", b"a"], object),
    "seed": np.array([-5, 77], "int32"),
}


def variable(initial):
    created.append(tf.Variable(initial))
    return created[-1]


def take_variables():
    return [created.pop() for _ in list(created)]


def with_gradients(f, *xs):
    """Weighted, so that a gradient shows where each element went."""
    y = f(*xs)
    weights = tf.sin(tf.reshape(tf.range(tf.cast(tf.size(y), y.dtype)), tf.shape(y)) + 1)
    return [y, *map(tf.convert_to_tensor, tf.gradients(y * weights, list(xs)))]


def second_order(f, *xs):
    return tf.gradients(tf.square(tf.gradients(tf.square(f(*xs)), xs[0])[0]), list(xs))


def each(names, *xs):
    return [with_gradients(getattr(tf.math, name, None) or getattr(nn, name), *xs)
            for name in names.split()]


def contents(dataset):
    """The count of elements, and a sum in which their order shows."""
    def add(state, element):
        parts = [tf.reduce_sum(tf.cumsum(tf.reshape(tf.cast(part, tf.float32), [-1])))
                 for part in tf.nest.flatten(element)]
        return state[0] + 1, state[1] / 2 + sum(i * part for i, part in enumerate(parts, 1))
    return dataset.reduce((0, 0.0), add)


def channels_first(f, images):
    """TensorFlow cannot run this order on a CPU, so the usual one stands in for it."""
    results = with_gradients(lambda i: tf.transpose(f(tf.transpose(i, [0, 3, 1, 2]), "NCHW"),
                                                    [0, 2, 3, 1]), images)
    for result, stand_in in zip(results, with_gradients(lambda i: f(i, "NHWC"), images)):
        result.stand_in = stand_in
    return results


def optimizers(x, y, labels):
    legacy, results = tf.keras.optimizers.legacy, []
    sparse = tf.IndexedSlices(y, labels)
    for optimizer, g in [
            (legacy.SGD(0.1), y), (legacy.SGD(0.1), sparse), (legacy.SGD(0.1, 0.9), sparse),
            (legacy.SGD(0.1, 0.9, nesterov=True), y), (legacy.SGD(0.1, 0.9, nesterov=True), sparse),
            (legacy.Adam(0.1), y), (legacy.Adam(0.1), sparse), (legacy.Adamax(0.1), y),
            (legacy.Adagrad(0.1), y), (legacy.Adadelta(0.1), y), (legacy.RMSprop(momentum=0.5), y)]:
        w = variable(tf.ensure_shape(x, [3, 4]))

        @tf.function
        def twice():
            optimizer.apply_gradients([(g, w)])
            optimizer.apply_gradients([(g, w)])
            return w.read_value()
        results.append(twice())
        created.extend([*optimizer.variables(), *(value for value in optimizer._hyper.values()
                                                  if isinstance(value, tf.Variable))])
    return results


def raw_updates(row):
    w, m, v = (variable(tf.ensure_shape(tf.abs(row) + i, [4])) for i in range(3))

    @tf.function
    def run():
        for nesterov in False, True:
            raw.ResourceApplyMomentum(var=w.handle, accum=m.handle, lr=0.1, grad=row, momentum=0.5,
                                      use_nesterov=nesterov)
        raw.ResourceApplyAdam(var=w.handle, m=m.handle, v=v.handle, beta1_power=0.8,
                              beta2_power=0.9, lr=0.1, beta1=0.9, beta2=0.99, epsilon=0.01,
                              grad=row, use_nesterov=True)
        raw.ResourceScatterAdd(resource=m.handle, indices=[1, 1], updates=2.0)
        v.scatter_sub(tf.IndexedSlices([1.0, 2.0], [3, 0]))
        v.assign_sub(w.sparse_read([3, 2, 1, 0]))
        return w + 0, m + 0, v + 0, raw.VariableShape(input=w.handle)
    return run()


def reference_variables(row):
    v = tf.compat.v1.Variable(tf.ensure_shape(row, [4]), use_resource=False)
    stepped = raw.ApplyGradientDescent(var=tf.compat.v1.assign_add(v, row), alpha=0.25, delta=row)
    return tf.compat.v1.assign_sub(stepped, tf.ones(4))


def tables(words, ints):
    filled = tf.lookup.KeyValueTensorInitializer(tf.cast(ints[:3], tf.int64), words)
    table = tf.lookup.StaticHashTable(filled, "none")
    return table.lookup(tf.constant([[7, 9], [8, -7]], tf.int64)), table.size()


def assignments_in_branches(x, n, flag):
    total, count = variable(tf.zeros(4)), variable(0)

    @tf.function
    def run():
        for i in tf.range(n):
            if i % 2 == 0:
                total.assign_add(x[i])
            elif flag:
                for _ in tf.range(i + 1):
                    count.assign_add(10)
        while count.assign_add(1) < 25:
            total.assign(total * 2)
        return total + 0, count + 0
    return run()


def a_state_that_grows(x, n):
    return tf.while_loop(lambda i, a: i < n, lambda i, a: (i + 1, tf.concat([x[i:], a], 0)),
                         (0, tf.zeros([0, 4])), (tf.TensorShape([]), tf.TensorShape([None, 4])))


def a_loop_that_breaks(ints):
    seen, total = variable(0), variable(0)

    @tf.function
    def run():
        for i in Dataset.from_tensor_slices(ints).repeat():
            seen.assign_add(1)
            if total > 20:
                break
            total.assign_add(i)
        return seen + 0, total + 0
    return run()


def stages_that_assign(ints):
    calls = variable(0)

    @tf.function
    def run():
        numbered = Dataset.from_tensor_slices(ints).map(lambda i: i * calls.assign_add(1))
        calls.assign(10)
        return contents(numbered.filter(lambda i: i > 0).map(lambda i: i + calls)), calls + 0
    return run()


def iterators(ints):
    @tf.function
    def run():
        numbers = iter(Dataset.from_tensor_slices(ints).map(tf.square).repeat())
        total = next(numbers)
        for _ in tf.range(7):
            total = total * 2 + numbers.get_next_as_optional().get_value()
        for batch in iter(Dataset.range(5).batch(2)):
            total += tf.size(batch)
        return total, next(numbers)
    return run()


def assertions_that_hold(x, n):
    @tf.function
    def run():
        tf.debugging.assert_positive(n)
        return tf.debugging.check_numerics(x, "x")
    return run()


def training(images, labels):
    layers, seeded = tf.keras.layers, tf.keras.initializers.HeNormal(1)
    model = tf.keras.Sequential([
        layers.Conv2D(2, 2, 2, "same", kernel_initializer=seeded), layers.BatchNormalization(),
        layers.AveragePooling2D(2, 1), layers.Flatten(), layers.LayerNormalization(),
        layers.Dense(3, "softmax", kernel_initializer=seeded)])
    model.build([None, 5, 4, 2])
    created.extend(model.variables)

    def step(_, batch):
        with tf.GradientTape() as tape:
            scores = model(batch[0], training=True)
            loss = tf.keras.losses.CategoricalCrossentropy()(tf.one_hot(batch[1], 3), scores)
        for w, g in zip(model.trainable_variables, tape.gradient(loss, model.trainable_variables)):
            w.assign_sub(0.01 * g)
        return loss

    @tf.function
    def run():
        loss = Dataset.from_tensors((images, labels[:2])).repeat(2).reduce(0.0, step)
        return loss, model(images)
    return run()


def an_array_that_grows(x, n):
    @tf.function
    def run():
        rows = tf.TensorArray(tf.float32, 1, dynamic_size=True)
        for i in tf.range(n):
            rows = rows.write(2 * i + 1, x[i])
        return rows.stack(), rows.read(3), rows.size()
    return run()


def a_recurrence(cube, x):
    def run(cube, x):
        return tf.scan(lambda state, step: tf.tanh(state * step + x), cube, x)
    return with_gradients(run, cube, x)


def branches_and_loops_with_resources(x, n):
    w, count = variable(tf.zeros(4)), variable(0)

    @tf.function
    def run():
        batches, total = iter(Dataset.from_tensor_slices(x).repeat().take(4).batch(2)), 0.0
        for i in tf.range(n):
            old = w.read_value()
            if count < 2:
                for row in Dataset.from_tensor_slices(x).take(tf.cast(i, tf.int64)):
                    if row[1] > 0:
                        w.assign_add(row)
                    else:
                        count.assign_add(1)
            batch = batches.get_next_as_optional()
            if batch.has_value():
                w.assign_sub(tf.reduce_sum(batch.get_value(), 0))
            total += tf.reduce_sum(old * w)
        return total, w + 0, count + 0
    return run()


def a_variable_that_changes_after_it_is_read(ints):
    step = variable(3)

    @tf.function
    def run():
        batches = Dataset.from_tensor_slices(ints).map(lambda i: i * step).batch(2)
        return contents(batches), step.assign_add(1) + 0
    return run()


def stale(ints, read):
    v = variable(1)
    return tf.function(lambda: read(Dataset.from_tensor_slices(ints).map(lambda i: v + i).take(4)
                                    .map(tf.abs), v), autograph=False)()


def rarer_updates(x, labels):
    halves, w = variable(tf.cast(x, tf.float16)), variable(x)

    @tf.function
    def run():
        halves.assign_add(tf.cast(x, tf.float16))
        w.scatter_update(tf.IndexedSlices(2 * x[:2], labels[:2]))
        return tf.cast(halves, tf.float32), w + 0
    return run()


def older_ops(ints, words, n, flag):
    table = raw.HashTableV2(key_dtype=tf.string, value_dtype=tf.int32, shared_name="older")
    with tf.control_dependencies([raw.InitializeTableV2(table_handle=table, keys=words,
                                                        values=ints[:3])]):
        results = [raw.LookupTableFindV2(table_handle=table, keys=["a", "z"], default_value=n)]
    kinds = {"output_types": [tf.int32], "output_shapes": [[]]}
    numbers = tf.data.experimental.to_variant(Dataset.from_tensor_slices(ints))
    batches = raw.BatchDataset(input_dataset=numbers, batch_size=2, output_types=[tf.int32],
                               output_shapes=[[None]])
    as_it_is = tf.data.Options()  # TensorFlow cannot rewrite this op
    as_it_is.autotune.enabled = False
    as_it_is.experimental_optimization.apply_default_optimizations = False
    results += contents(tf.data.experimental.from_variant(
        batches, tf.TensorSpec([None], tf.int32)).with_options(as_it_is))
    for handle in (raw.IteratorV2(shared_name="", container="", **kinds),
                   raw.AnonymousIterator(**kinds)):
        with tf.control_dependencies([raw.MakeIterator(dataset=numbers, iterator=handle)]):
            results += raw.IteratorGetNext(iterator=handle, **kinds)
    branches = [tf.function(f).get_concrete_function() for f in (
        lambda: raw.FakeParam(dtype=tf.int32, shape=[]), lambda: tf.constant(4))]
    return results, raw.Case(branch_index=n, input=[], Tout=[tf.int32], branches=branches)


FAMILIES = {
    "math": [
        "each('abs negative square exp expm1 tanh sigmoid sin cos tan reciprocal', row)",
        "each('sqrt rsqrt log log1p', tf.abs(row))",
        "each('elu selu relu relu6 softplus softsign softmax log_softmax l2_loss', 3 * row)",
        "with_gradients(lambda x: nn.leaky_relu(x, 0.3), x)",
        "each('add subtract multiply divide maximum minimum squared_difference', x, row)",
        "each('divide_no_nan multiply_no_nan', x[:, :1], tf.round(row / 3))",
        "with_gradients(tf.pow, tf.abs(x[:1]), y)",
        "second_order(lambda x, row: tf.reduce_mean(x * row + x[:, :1], 1), x, row)",
        "tf.math.xlogy(nn.relu(row), row), tf.math.xdivy(nn.relu(row), nn.relu(row))",
        "tf.floor(x), tf.math.ceil(x), tf.round(x), tf.math.rint(x), tf.sign(x)",
        "ints // -2, ints % -3, ints ** n, raw.Div(x=ints, y=-2), raw.Mod(x=ints, y=n)",
        "x // row, x % row, tf.truncatemod(x, row), raw.Add(x=x, y=y), tf.add_n([x, y, x])",
        "ints < 7, ints <= 7, ints > 7, ints >= 7, words == 'a', words != ''",
        "tf.logical_or(x > 0, flag) & ~(y > 0)",
        "raw.NotEqual(x=[1, 2], y=[1, 2, 3], incompatible_shape_error=False)",
        "[f(row / [0, 1, 1, 1] * [1, 0, 1, np.nan]) for f in (tf.math.is_inf, tf.math.is_nan)]",
        "tf.math.is_finite(1 / tf.round(x))",
        "tf.cast(x, tf.int8), tf.cast(ints, tf.uint8), tf.cast(x, tf.bool), tf.cast(x, tf.float64)",
        "tf.cast(tf.cast(x, tf.float16) * tf.constant(0.1, tf.float16), tf.float32)",
        "raw.ClipByValue(t=x, clip_value_min=-1.0, clip_value_max=1.0), tf.clip_by_norm(x, 1.0)",
        "with_gradients(lambda x, row: tf.where(y > 0, x, row), x, row)",
        "tf.compat.v1.where(labels > 0, x, y), tf.zeros_like(words), raw.OnesLike(x=ints)",
        "[tf.matmul(x[:, :3], y[:, :3], a, b) for a in (False, True) for b in (False, True)]",
        "with_gradients(lambda a, b: tf.matmul(a, b, adjoint_b=True), cube, x)",
        "raw.BatchMatMul(x=cube, y=cube, adj_x=True)",
    ],
    "arrays": [
        "each('reduce_sum reduce_mean reduce_max reduce_min', x)",
        "with_gradients(lambda c: tf.reduce_mean(c, [0, -1], keepdims=True), cube)",
        "with_gradients(lambda c: tf.reduce_max(c, 1), cube)",
        "tf.reduce_prod(x, 0), tf.reduce_mean(-ints), tf.reduce_any(x > 2, 1),"
        " tf.reduce_all(x > 2)",
        "tf.reduce_max(empty, 0), tf.reduce_min(ints[:0]), tf.reduce_max(ints[:0])",
        "tf.reduce_sum(cube, [n - 1, 0], True), tf.reduce_sum(x, [])",
        "tf.argmax(x, 1), tf.argmin(cube, -2, tf.int32), tf.math.top_k(ints, n)",
        "[tf.cumsum(x, a, e, r) for a in (0, -1) for e in (False, True) for r in (False, True)]",
        "tf.reduce_max(cube, n - 2), tf.reduce_mean(x, [-n + 1], True), tf.argmax(x, n - 2)",
        "tf.expand_dims(x, n - 1), tf.gather(x, [0], axis=n - 2), tf.argmax(x * [1,"
        " np.nan, 1, 1], 1)",
        "tf.math.in_top_k(labels, x, 2)",
        "raw.BroadcastGradientArgs(s0=[n, 1, 1], s1=[n - 2, 4])",
        "raw.BroadcastGradientArgs(s0=[n, 1], s1=[3, 1])",
        "tf.broadcast_dynamic_shape([n, 1], tf.shape(cube))",
        "raw.Rank(input=x), raw.Size(input=x, out_type=tf.int64), raw.ShapeN(input=[x, row])",
        "tf.reshape(x, [n - 1, -1]), tf.reshape(cube, [tf.shape(cube)[0], -1])",
        "tf.reshape(empty, [tf.shape(empty)[0], 2, 1]), tf.reshape(x, [-1, n])",
        "tf.squeeze(x[:, None, :1]), tf.squeeze(x[:1], [-2]), tf.expand_dims(x, [-1])",
        "tf.fill([n, 2], 'a'), tf.broadcast_to(row, [n - 1, 4]), tf.constant([1, 2], shape=[2])",
        "tf.compat.v1.constant([1, 2], shape=[2, 2]), tf.constant(0.5, shape=[9, 9])[8]",
        "with_gradients(lambda x: tf.tile(x, [2, n]), x), tf.tile(words, [0])",
        "tf.range(n), tf.range(n, -4, -2), tf.range(0.5, x[0, 0] + 5, 0.75), tf.range(n, n)",
        "tf.one_hot(ints, n + 5, 2, -1, 0), tf.one_hot(labels, 3)",
        "with_gradients(lambda x, y: tf.concat([x, y[1:], x], -2), x, y)",
        "with_gradients(lambda x, y: tf.stack([x, y], -1), x, y), tf.unstack(x, 3)",
        "tf.split(x, 2, -1), tf.split(ints, [1, -1, n]), tf.split(x, 3)",
        "with_gradients(lambda x: tf.pad(x, [[1, 0], [0, 2]]), x)",
        "tf.pad(x, [[n, 0], [0, 1]], constant_values=7), tf.reverse(cube, [0, -1])",
        "with_gradients(lambda c: tf.transpose(c, [2, 0, 1]), cube)",
        "tf.slice(x, [1, 1], [-1, 2]), tf.slice(x, [n - 2, 0], [-1, n])",
        "x[-1], x[n - 1, -2], x[1:], x[:-1, ::2], x[::-1], x[5:], x[-9:9, 3:0:-2], x[n:0:-1]",
        "cube[..., 1], cube[None, 1, ..., None, ::n], cube[:, None], x[1, ..., 2], words[:n - 1]",
        "with_gradients(lambda c: c[1:, ::-2, None, 2], cube)",
        "with_gradients(lambda c: tf.gather(c, [[2], [0]], axis=-2), cube)",
        "tf.gather(x, labels, axis=1, batch_dims=1), raw.Gather(params=words, indices=labels)",
        "tf.gather(cube, [[[3, 0]], [[1, 1]]], axis=2, batch_dims=1)",
        "with_gradients(lambda c: tf.gather_nd(c, [[1, 2], [0, 0], [1, 2]]), cube)",
        "[f(x, [[2, 1], [0, 3]], row[:2]) for f in (tf.tensor_scatter_nd_add,"
        " tf.tensor_scatter_nd_sub, tf.tensor_scatter_nd_update)]",
        "tf.math.unsorted_segment_sum(x, labels - 1, n), tf.unique(ints), tf.unique(words)",
        "tf.dynamic_stitch([labels, [[1]], 3], [x, y[None, :1], row])",
        "tf.where(cube > 2), tf.boolean_mask(x, labels > 0), tf.where(empty)",
        "tf.stop_gradient(raw.Snapshot(input=raw.PreventGradient(input=x))), tf.identity_n([n, x])",
        "tf.compat.v1.placeholder_with_default(n, [])",
    ],
    "networks": [
        "with_gradients(nn.bias_add, cube, row)",
        "with_gradients(lambda c, b: nn.bias_add(c, b, 'NCHW'), cube, row[:3])",
        "with_gradients(lambda x: nn.sparse_softmax_cross_entropy_with_logits(labels, x), x)",
        "with_gradients(lambda x: nn.softmax_cross_entropy_with_logits(nn.softmax(y), x), x)",
        "with_gradients(lambda i, k: nn.conv2d(i, k[:3], 2, 'VALID'), images, kernel)",
        "with_gradients(lambda i, k: nn.conv2d(i, k, [2, 3], 'SAME'), images, kernel)",
        "with_gradients(lambda i, k: nn.conv2d(i, k, [1, 2], [[0, 0], [2, 0], [1, 3], [0, 0]]),"
        " images, kernel)",
        "nn.conv2d(images, tf.ensure_shape(kernel, [3, 2, 2, 2]), 1, 'SAME', dilations=[2, 3])",
        "nn.conv2d(images, kernel[:, :, :1], 1, 'VALID')",
        "channels_first(lambda i, order: nn.conv2d(i, kernel, [2, 1], 'VALID', order), images)",
        "channels_first(lambda i, order: nn.max_pool2d(i, [2, 3], [2, 1], 'SAME', order), images)",
        "with_gradients(lambda i: nn.max_pool2d(i, [3, 2], [2, 1], 'SAME'), images)",
        "with_gradients(lambda i, k: nn.conv2d(i[:, :n], k, 2, 'SAME'), images, kernel)",
        "with_gradients(lambda i: nn.max_pool2d(i[:, :n, :n], 3, 2, 'SAME'), images)",
        "with_gradients(lambda i, k: nn.depthwise_conv2d(i, k, [1, 2, 2, 1], 'SAME'),"
        " images, kernel)",
        "raw.Conv2DBackpropInput(input_sizes=[5, 4], filter=kernel, out_backprop=images,"
        " strides=[1, 1, 1, 1], padding='SAME'), nn.max_pool(images, *2 * [[1, 1, 1, 2]], 'VALID')",
        "nn.max_pool2d(images, 2, 2, [[0, 0], [1, 0], [1, 1], [0, 0]])",
        "second_order(lambda i: nn.max_pool2d(i, 2, 2, 'VALID'), images)",
        "with_gradients(lambda i: nn.avg_pool2d(i, 3, 2, 'SAME'), images)",
        "[with_gradients(lambda i, s: tf.compat.v1.nn.fused_batch_norm(i, s, s, s, s * s, 0.01,"
        " is_training=training)[0], images, row[:2]) for training in (False, True)]",
        "tf.compat.v1.nn.fused_batch_norm(tf.transpose(images, [0, 3, 1, 2]), row[:2], row[2:],"
        " row[:2], row[2:], data_format='NCHW', exponential_avg_factor=0.25)",
        "[tf.random.stateless_uniform([n, 2], seed, dtype=t) for t in (tf.float32, tf.float64)]",
        "[tf.random.stateless_normal([5], seed, dtype=t) for t in (tf.float32, tf.float64)]",
        "[tf.random.stateless_uniform([5], seed, -9, 1000, t) for t in (tf.int32, tf.int64)]",
        "tf.random.stateless_truncated_normal([3, 15], seed)",
        "[f(shape=[3], seed=seed) for f in (raw.StatelessRandomUniform, raw.StatelessRandomNormal,"
        " raw.StatelessTruncatedNormal)]",
        "raw.StatelessRandomUniformInt(shape=[3], seed=seed, minval=0, maxval=n)",
        "raw.StatelessRandomGetKeyCounterAlg(seed=seed), raw.StatelessRandomGetAlg()",
        training,
    ],
    "state": [
        optimizers, raw_updates, reference_variables, tables, assignments_in_branches,
        a_state_that_grows, assertions_that_hold, an_array_that_grows, a_recurrence,
        "with_gradients(lambda x: tf.cond(flag, lambda: tf.exp(x) * x, lambda: x[:1]), x)",
        "[tf.switch_case(i, [lambda k=k: x * k for k in range(3)]) for i in (n - 2, n, -n)]",
        "[raw.If(cond=c, input=[], Tout=[tf.int32],"
        " **{k: tf.function(lambda k=k: len(k) + ord(k[0]))"
        ".get_concrete_function() for k in ('then_branch', 'else_branch')})"
        " for c in (n, n - 3, empty, words[1])]",
    ],
    "datasets": [
        a_loop_that_breaks, stages_that_assign, iterators,
        "contents(Dataset.from_tensor_slices((x,"
        " labels)).repeat(3).skip(2).take(-1).enumerate().prefetch(1))",
        "contents(Dataset.range(9, -3, -2, output_type=tf.int32).batch(4, drop_remainder=True))",
        "contents(Dataset.range(7).batch(3, drop_remainder=flag).unbatch())",
        "contents(Dataset.zip((Dataset.range(9).batch(2), Dataset.from_tensor_slices((x, y)))))",
        "contents(Dataset.from_tensor_slices(x).concatenate(Dataset.from_tensors(row[:2])))",
        "contents(Dataset.range(4).flat_map(Dataset.range).map(tf.square, num_parallel_calls=2))",
        "contents(Dataset.range(9).scan(row, lambda s, i: (s * 2, s[i % 4])).take_while("
        "lambda v: tf.abs(v) < 30).filter(lambda v: v < 20).with_options(tf.data.Options()))",
    ],
    "corners": [
        branches_and_loops_with_resources, a_variable_that_changes_after_it_is_read, rarer_updates,
        older_ops,
        "tf.ones_like(row) // 0.1, row // np.inf, row / 0 // 2",
        "[f(y=row / 0, dy=row * [0, 1, 0, 1]) for f in (raw.RsqrtGrad, raw.ReciprocalGrad)]",
        "raw.SqrtGrad(y=0 * row, dy=row * [0, 1, 0, 1]), raw.SoftplusGrad(gradients=x, features=y)",
        "[tf.cast(tf.cast(raw.Cast(x=x / 3, DstT=t, Truncate=True), tf.float32) * 2 ** 16,"
        " tf.int32) for t in (tf.float16, tf.bfloat16, tf.int32)]",
        "tf.cast(raw.Cast(x=tf.cast(x, tf.float64) / 3, DstT=tf.float32, Truncate=True) * 2 ** 30,"
        " tf.int64), tf.cast(raw.Cast(x=row / [0, 1, 2, np.inf], DstT=tf.float16, Truncate=True),"
        " tf.float32)",
        "[tf.shape(tf.reshape(empty, s)) for s in ([-1, 0], [0, -1], [tf.shape(empty)[0], -1])]",
        "tf.reduce_sum(cube, [n - 1, 0]), tf.reduce_mean(cube, [n - 2, -1]),"
        " tf.reduce_max(cube, [-n, 1], True), tf.reduce_min(empty, [n - 2, 0])",
        "tf.concat([x, y[1:]], n - 3), tf.concat([cube, cube[:, :1]], 1 - n)",
        "with_gradients(lambda c: tf.transpose(c, [n - 1, 0, 1]), cube)",
        "tf.strided_slice(cube, labels[:2] - 1, labels[:2] + 2, [1, 1])",
        "[tf.cast(tf.random.stateless_uniform([9], seed, dtype=t), tf.float32)"
        " for t in (tf.float16, tf.bfloat16)]",
        "raw.StatelessRandomUniformV2(shape=[9], key=tf.cast(seed[:1], tf.uint64),"
        " counter=tf.cast([-1, n], tf.uint64), alg=n - 2)",
        "nn.conv2d(tf.cast(images, tf.int32), tf.cast(kernel, tf.int32), 1, 'SAME'),"
        " nn.max_pool2d(tf.cast(9 * images, tf.int32), 2, 2, 'SAME')",
        "with_gradients(lambda i, s: raw.FusedBatchNormV3(x=i, scale=s, offset=s, mean=[],"
        " variance=[])[0], images[:0], row[:2])",
    ],
}

# Sheaf would see the variable as it was when `take` was made, so it must refuse these.
REFUSED = {
    "before": "stale(ints, lambda d, v: (v.assign(5) + 0, contents(d)))",
    "reduce": "stale(ints, lambda d, v: d.reduce(0, lambda total, i: total + v.assign_add(i)))",
    "iterator": "stale(ints, lambda d, v: [v.assign_add(next(i)) + 0 for i in 2 * [iter(d)]])",
}


def in_turn(*datasets):
    """The contents of each, read one after the other."""
    found = []
    for dataset in datasets:
        with tf.control_dependencies(tf.nest.flatten(found)):
            found.append(contents(dataset))
    return found


def epochs_of_a_shuffle(n):
    """Inside a function, the readers of a shuffle share its generator."""
    def read():
        a = Dataset.range(9).shuffle(4, seed=1)
        b = a.batch(2)
        return in_turn(a, a, b, b.repeat(tf.cast(n, tf.int64)), b.repeat(2).repeat(2), a.repeat(2),
                       *[a.concatenate(a).repeat(2)] * tf.inside_function(), a)
    return read(), tf.function(read)()


def a_loop_over_epochs(n):
    @tf.function(autograph=False)
    def train():
        dataset = Dataset.range(7).shuffle(7, seed=2).batch(3)
        return tf.while_loop(lambda i, _: i < n, lambda i, total: (
            i + 1, total / 3 + contents(dataset)[1] + tf.cast(next(iter(dataset))[0], tf.float32)),
            (0, 0.0))
    return train()


def a_captured_shuffle(n):
    def read(use):
        shuffled = Dataset.range(6).shuffle(6, seed=1)
        return contents(use(Dataset.range(tf.cast(n, tf.int64)), shuffled))
    return [tf.function(read, autograph=False)(use) for use in (
        lambda epochs, d: epochs.flat_map(lambda _: d),
        lambda epochs, d: epochs.flat_map(lambda i: d.take(i + 2).batch(2)),
        lambda epochs, d: epochs.map(lambda _: next(iter(d.batch(6)))),
        lambda _, d: d.concatenate(d).cache())]


def first_draws(x):
    return [variable(drawn) + 0 for drawn in (
        tf.random.uniform([5], seed=1), tf.random.normal([5], dtype=tf.float64, seed=2),
        tf.random.truncated_normal([5], seed=3), tf.random.uniform([5], -3, 90, tf.int64, seed=4),
        tf.random.shuffle(tf.range(9), seed=5),
        tf.random.categorical([[0.0, 1.0, -np.inf, 0.5]], 8, seed=6))]


def branches_of_version_1(x, n, flag):
    tf.compat.v1.disable_control_flow_v2()
    nested = [tf.cond(c, lambda: tf.cond(n > 2, lambda: x[:1] * 2, lambda: x[n + 9:]),
                      lambda: tf.gather(x, [n - 1])) for c in (flag, ~flag)]
    loop = tf.while_loop(lambda i, _: i < n, lambda i, s: (i + 1, tf.cond(
        i % 2 > 0, lambda: s + x, lambda: s * 2)), (0, x))
    tf.compat.v1.enable_control_flow_v2()
    return nested, loop, raw.Merge(inputs=raw.Switch(data=n, pred=flag))


def the_side_not_taken(x, n, flag):
    v = variable(1.0)
    first = tf.cond(flag, lambda: v.assign_add(2.0) + 0, lambda: v.assign(tf.gather(x, n + 9)[0]))
    second = tf.cond(flag, lambda: first * x, lambda: x / first)
    with tf.control_dependencies([second]):
        return second, v + 0


def loops_in_loops(x, n):
    def step(i, total):
        inner = tf.while_loop(lambda j, _: j < i, lambda j, s: (j + 1, s + x[j]), (0, total))[1]
        return i + 1, inner / 2
    return tf.cond(n > 0, lambda: tf.while_loop(lambda i, _: i <= n, step, (0, x[0]))[1],
                   lambda: x[1])


def sent_dataset():
    rows = {"y": [1, 2, 3, 4, 5], "x": list("abcde")}
    return Dataset.from_tensor_slices(rows).cache().shuffle(3, seed=1).repeat(2).batch(4)


NEWER = {
    "newer": [
        "tf.gather_nd(x, [[0, 1], [2, 3]]), tf.scatter_nd([[0], [2]], x[:2], [3, 4]),"
        " tf.tensor_scatter_nd_sub(x, [[0]], y[:1])",
        "tf.math.top_k(x, 2, index_type=tf.int64)[1] * 2 ** 40, tf.math.in_top_k([2, -1, 7], x, 4)",
        "raw.ClipByValue(t=x, clip_value_min=1.0, clip_value_max=-1.0)",
        "[f(x=x, y=y[:k], incompatible_shape_error=False) for f in (raw.Equal, raw.NotEqual)"
        " for k in (n - 1, n)]",
        an_array_that_grows,
        "[tf.linalg.qr(m, full) for m in (x, tf.transpose(y), cube) for full in (False, True)]",
        "tf.linalg.qr(tf.cast(tf.reshape(images, [20, 4]), tf.float64)), tf.linalg.qr(0 * x),"
        " tf.linalg.qr(tf.random.stateless_normal([19, 18], seed))[0][::6]",
        "raw.DiagPart(input=x[:, :3]), raw.Diag(diagonal=x[:2, :2]),"
        " raw.DiagPart(input=tf.reshape(cube[:, :2], [2, 2, 2, 2]))",
        "tf.linalg.band_part(cube, 1, n - 3), tf.linalg.band_part(x, -1, 1)",
        "[raw.StringSplit(input=tf.concat([words, [' a,b  c, ', ',']], 0), delimiter=d,"
        " skip_empty=skip) for d in ('', ', ') for skip in (False, True)]",
        "[raw.StringSplitV2(input=tf.concat([words, [' a, b\\t c, , ', 'a ']], 0), sep=s,"
        " maxsplit=m) for s in ('', ', ', words[0]) for m in (-1, 0, 1, 2)]",
        "raw.StringSplit(input=words[:0], delimiter=''), tf.strings.length(words)",
        "tf.strings.bytes_split(words).row_splits, tf.strings.split(words, 'a').row_lengths()",
        "[raw.Bincount(arr=labels, size=k, weights=w) for k in (2, n + 1) for w in (row[:3],"
        " row[:n - 3], ints[:0])]",
        "[raw.DenseBincount(input=i, size=n, weights=row[:0], binary_output=b) for b in (False,"
        " True) for i in (labels, tf.stack([labels, labels + 1]))],"
        " raw.DenseBincount(input=[[0, 1], [1, 1]], size=2, weights=x[:2, :2])",
        "[contents(Dataset.range(11).shuffle(k, seed=5).repeat(2)) for k in (1, 4, 11, 99, -2)]",
        "contents(Dataset.from_tensor_slices((x, labels)).shuffle(2, seed=tf.cast(n, tf.int64))"
        ".repeat().take(8))",
        "contents(Dataset.range(6).shuffle(6, 7, False).repeat(2).shuffle(3, 8).repeat(2))",
        "contents(Dataset.range(tf.cast(n - 3, tf.int64)).shuffle(4, seed=1).repeat())",
        "tf.function(lambda: contents(Dataset.range(6).shuffle(6, seed=1).cache().repeat(2)))(),"
        " contents(Dataset.range(6).cache().batch(4, num_parallel_calls=2))",
        "contents(tf.data.experimental.from_variant(raw.ParallelMapDataset("
        "input_dataset=Dataset.range(4)._variant_tensor, other_arguments=[], num_parallel_calls=2,"
        " f=tf.function(tf.square).get_concrete_function(tf.TensorSpec([], tf.int64)),"
        " output_types=[tf.int64], output_shapes=[[]]), tf.TensorSpec([], tf.int64))),"
        " contents(Dataset.range(4).map(tf.square, num_parallel_calls=2))",
        "tf.linalg.diag_part(cube), tf.linalg.diag_part(tf.transpose(x)), tf.eye(n, 2),"
        " tf.linalg.diag(x[:2], num_cols=5, padding_value=7)",
        "[tf.strings.split(tf.concat([words, ['a b c']], 0)).to_tensor('-', shape=s)"
        " for s in (None, [None, 2], [6, 4])],"
        " tf.RaggedTensor.from_row_splits(ints, [0, 2, 2, 5]).to_tensor(shape=[n - 1, -1])",
        "tf.sparse.to_dense(tf.compat.v1.string_split(tf.concat([words, ['a b c']], 0)), '-'),"
        " raw.SparseToDense(sparse_indices=[0, n], output_shape=[5], sparse_values=2.0,"
        " default_value=1.0)",
        "[contents(Dataset.range(5).map(lambda i: (tf.range(i), x[:i % 3], i)).padded_batch(2, *o))"
        " for o in ([], [([6], [None, 5], []), (np.int64(9), 1.0, np.int64(0)), True])]",
        epochs_of_a_shuffle, a_loop_over_epochs, a_captured_shuffle, first_draws,
    ],
    "lowered": [
        branches_of_version_1, the_side_not_taken, loops_in_loops, assignments_in_branches,
        a_loop_that_breaks, an_array_that_grows, assertions_that_hold,
    ],
}


COUNT = 4000


def steps(draw):
    return tf.map_fn(lambda _: draw(), tf.range(4), fn_output_signature=tf.float32)


def batch_of(dataset):
    return next(iter(dataset.batch(1000)))


def twice(dataset):
    return batch_of(dataset), batch_of(dataset)


def orders(use):
    return tf.reshape(batch_of(use(Dataset.range(30).shuffle(30))), [-1, 30])


# No two runs give the same, so only the graph is recorded. See test_random.py.
RANDOM = {
    "uniform": lambda: [tf.cast(tf.random.uniform([COUNT], dtype=t), tf.float64)
                        for t in (tf.float32, tf.float32, tf.float64, tf.bfloat16)],
    "normal": lambda: [tf.cast(tf.random.normal([COUNT], dtype=t), tf.float64)
                       for t in (tf.float32, tf.float64, tf.float16)],
    "truncated": lambda: [tf.random.truncated_normal([COUNT], dtype=t)
                          for t in (tf.float32, tf.float64)],
    "integers": lambda: [tf.random.uniform([COUNT], -2, 3, tf.int32),
                         tf.random.uniform([COUNT], 0, 5 * 2 ** 59, tf.int64) // 2 ** 59 - 2],
    "categorical": lambda: tf.random.categorical(tf.math.log([[1.0, 0.0, 3.0]]), COUNT)[0],
    "dropout": lambda: nn.dropout(tf.ones([COUNT]), 0.75),
    "seeded": lambda: tf.random.uniform([COUNT], seed=1),
    "steps": lambda: [steps(lambda: tf.random.uniform([2])),
                      steps(lambda: tf.random.normal([2], seed=1)),
                      tf.stack([f() for f in 4 * [tf.function(lambda: tf.random.normal([2]))]]),
                      batch_of(Dataset.range(2).map(lambda _: tf.random.uniform([2])).repeat(2))],
    "permutation": lambda: tf.random.shuffle(tf.range(30, dtype=tf.int64)),
    "epochs": lambda: [tf.reshape(batch_of(Dataset.range(30).shuffle(30).repeat(2)), [2, 30]),
                       tf.stack(twice(Dataset.range(30).shuffle(30))),
                       orders(lambda d: Dataset.range(2).flat_map(lambda _: d).repeat(2)),
                       orders(lambda d: Dataset.range(2).map(lambda _: batch_of(d))),
                       orders(lambda d: d.concatenate(d).cache())],
    "same_epochs": lambda: [
        tf.stack(twice(Dataset.range(30).shuffle(30, reshuffle_each_iteration=False))),
        tf.stack(twice(Dataset.range(30).shuffle(30).cache()))],
    "first_of_a_buffer": lambda: batch_of(Dataset.range(9).shuffle(4).take(1).repeat()),
}
