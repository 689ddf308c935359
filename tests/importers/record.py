"""Records what TensorFlow gives for the expressions in expressions.py, into the folder ops/.

Run `record.py [FAMILY...]` after changing them; the tests need only what it wrote. Without names,
it records FAMILIES, under TensorFlow 2.11. Those in NEWER, "random" and "sent" are recorded under
2.19. Each family becomes two computations, one with known sizes and one with a `?` for each leading
size, and the fields of their results are named after the expressions.
"""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.grappler import tf_optimizer

import expressions
from messages import bound_graph, struct_binding, struct_type, tensor_binding, tensor_type

v1 = tf.compat.v1


def describe(tensor, sizes):
    return tensor_type(tensor.dtype.base_dtype.name, *sizes), tensor_binding(tensor.name)


def gather(fields):
    return (struct_type((name, type_) for name, (type_, _) in fields),
            struct_binding(binding for _, (_, binding) in fields))


def as_json(array):
    if isinstance(array, (np.ndarray, list)):
        return [as_json(item) for item in array] if np.ndim(array) else as_json(array[()])
    if isinstance(array, bytes):
        return array.decode()
    if isinstance(array, np.floating) and not np.isfinite(array):
        return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}[str(array)]
    return float(str(array)) if isinstance(array, np.floating) else array.item()


def evaluate(expression, names):
    """A string is an expression over the arguments, and a function takes some of them by name."""
    if isinstance(expression, str):
        return eval(expression, {**vars(expressions), **names})
    code = expression.__code__
    return expression(*(names[name] for name in code.co_varnames[:code.co_argcount]))


def lowered(graph, kept):
    """With calls inlined, and Switch and Merge for branches and loops, as TFF's compiler has it."""
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.optimizers.extend(["function", "constfold", "dependency"])
    for each in kept:
        graph.add_to_collection("train_op", each)
    with graph.as_default():
        return tf_optimizer.OptimizeGraph(config, v1.train.export_meta_graph())


def record(family, is_open, lowers=False):
    """Gives the computation, and its result."""
    with tf.Graph().as_default() as graph:
        shapes = {name: [None if is_open and not axis else size
                         for axis, size in enumerate(array.shape)]
                  for name, array in expressions.ARGUMENTS.items()}
        names = {name: v1.placeholder(tf.as_dtype(array.dtype), shapes[name], name)
                 for name, array in expressions.ARGUMENTS.items()}
        outputs = {getattr(each, "__name__", each):
                   list(map(tf.convert_to_tensor, tf.nest.flatten(evaluate(each, names))))
                   for each in family}
        variables = v1.global_variables() + expressions.take_variables()
        initializer = tf.group([each.initializer for each in variables], v1.tables_initializer())
        feeds = {names[name]: array for name, array in expressions.ARGUMENTS.items()}
        with v1.Session() as session:
            session.run(initializer, feeds)
            results = session.run(tf.nest.map_structure(
                lambda tensor: getattr(tensor, "stand_in", tensor), outputs), feeds)
    parameter = gather([(name, describe(names[name], [size or -1 for size in shapes[name]]))
                        for name in names])
    result = gather([(name, gather([("", describe(tensor, np.shape(value)))
                                    for tensor, value in zip(outputs[name], results[name])]))
                     for name in outputs])
    kept = tf.nest.flatten([names, outputs, initializer])
    message = lowered(graph, kept) if lowers else graph.as_graph_def()
    content = message.SerializeToString(deterministic=True)
    return (bound_graph(content, parameter, result, initializer.name),
            {name: [as_json(value) for value in values] for name, values in results.items()})


def training_graph():
    """A bare GraphDef for test_wrap.c, which prints what a session gives."""
    with tf.Graph().as_default() as graph:
        x, y = v1.placeholder(tf.float32, [None, 2], "x"), v1.placeholder(tf.float32, [None], "y")
        w = v1.Variable(tf.random.uniform([2], seed=1), name="w", use_resource=False)
        b = v1.Variable(tf.random.normal([], seed=2) + tf.random.truncated_normal([], seed=3),
                        name="b", use_resource=True)
        errors = tf.subtract(tf.reduce_sum(x * w, 1) + b, y, "errors")
        loss = tf.reduce_mean(tf.square(errors), name="loss")
        with tf.control_dependencies([loss]):
            step = v1.train.GradientDescentOptimizer(0.05).minimize(
                loss, v1.train.get_or_create_global_step(), name="step")
        draws = [tf.function(lambda: tf.random.uniform([])) for _ in range(2)]
        for i, draw in enumerate(draws + draws[:1]):
            v1.Variable(draw(), name=f"drawn{i}", use_resource=True)
        with v1.Session() as session:
            session.run(v1.global_variables_initializer())
            for _ in range(3):
                print(session.run([loss, step], {x: [[1, 2], [3, 0]], y: [1, -1]})[0])
            print(session.run(b))
    return graph.as_graph_def().SerializeToString(deterministic=True)


def record_random():
    """From an unused int32 to the fields of RANDOM."""
    with tf.Graph().as_default() as graph:
        unused = v1.placeholder(tf.int32, [], "unused")
        outputs = {name: tf.nest.flatten(tf.function(draw, autograph=False)())
                   for name, draw in expressions.RANDOM.items()}
    result = gather([(name, gather([("", describe(each, [size or -1 for size in each.shape]))
                                    for each in tensors])) for name, tensors in outputs.items()])
    return bound_graph(graph.as_graph_def().SerializeToString(deterministic=True),
                       describe(unused, []), result)


def record_dataset(dataset):
    """As TFF sends one up to 0.87."""
    return tf.raw_ops.DatasetToGraphV2(input_dataset=dataset._variant_tensor).numpy()


def record_others(folder):
    (folder / "training.graphdef").write_bytes(training_graph())
    arguments = {name: as_json(array) for name, array in expressions.ARGUMENTS.items()}
    (folder / "argument.json").write_text(json.dumps(arguments) + "\n")
    for name, expression in expressions.REFUSED.items():
        (folder / "refused" / f"{name}.pb").write_bytes(record([expression], True)[0])


def main(folder, chosen):
    if not chosen:
        record_others(folder)
    if "random" in chosen:
        (folder.parent / "tff" / "random.pb").write_bytes(record_random())
    if "sent" in chosen:
        (folder / "sent.graphdef").write_bytes(record_dataset(expressions.sent_dataset()))
    for name, family in (expressions.FAMILIES | (expressions.NEWER if chosen else {})).items():
        if chosen and name not in chosen:
            continue
        for suffix, is_open in ("known", False), ("open", True):
            computation, result = record(family, is_open, name == "lowered")
            (folder / f"{name}.{suffix}.pb").write_bytes(computation)
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in result.items())
        (folder / f"{name}.json").write_text("{" + ",\n ".join(lines) + "}\n")


if __name__ == "__main__":
    main(Path(__file__).parent / "ops", sys.argv[1:])
