"""Imported programs against results that TensorFlow and TFF gave, and against bad graphs."""

import json
import math
import random
import re
import unittest
from pathlib import Path

from messages import (DTYPES, bound_graph, field, struct_binding, struct_type, tensor_binding,
                      tensor_type)
from support import ROOT, CommandTest

FOLDER = Path(__file__).resolve().parent

TFF_CASES = [json.loads(line) for line in (FOLDER / "tff" / "cases.jsonl").read_text().splitlines()]
ROWS = "".join(path.read_text() for path in (ROOT / "importers/tensorflow/ops").glob("*.c"))
OPS = set(re.findall(r'^    (?:\{|[A-Z_]+\(\s*)"(_?[A-Z]\w+)",', ROWS, re.MULTILINE))


def close(found, wanted):
    if isinstance(wanted, float):
        return type(found) is float and math.isclose(found, wanted, rel_tol=2e-5, abs_tol=1e-5)
    if isinstance(wanted, dict):
        return list(found) == list(wanted) and close(list(found.values()), list(wanted.values()))
    if isinstance(wanted, list):
        return len(found) == len(wanted) and all(map(close, found, wanted))
    return found == wanted


class Recorded(CommandTest):
    def result_of(self, program, case, *options):
        if "arg" in case:
            options += "--arg", "-"
        if "clients" in case:
            options += "--clients", case["clients"]
        return json.loads(self.succeed("run", program, *options,
                                       stdin=json.dumps(case.get("arg"))).stdout)

    def test_programs_of_tff(self):
        for case in TFF_CASES:
            with self.subTest(case["name"]):
                program = FOLDER / "tff" / case["file"]
                self.assertEqual(self.succeed("check", program).stdout.strip(), case["type"])
                result = self.result_of(program, case)
                self.assertTrue(close(result, case["result"]), result)
                composed = self.result_of(program, case, "--stack",
                                          ROOT / "examples/stacks/composing.json")
                self.assertTrue(close(composed, case["result"]), composed)
                text = self.folder / "copy.sheaf"
                text.write_text(self.succeed("check", program, "--emit", "text").stdout)
                self.assertEqual(self.result_of(text, case), result)

    def test_ops_give_what_tensorflow_does(self):
        case = {"arg": json.loads((FOLDER / "ops" / "argument.json").read_text())}
        programs = sorted((FOLDER / "ops").glob("*.pb"))
        self.assertTrue(programs)
        for program in programs:
            results = self.result_of(program, case)
            family = program.with_suffix("").with_suffix(".json")
            for expression, wanted in json.loads(family.read_text()).items():
                self.assertTrue(close(results[expression], wanted),
                                f"{program.name}: {expression}: {results[expression]}")

    def test_a_dataset_never_sees_a_stale_variable(self):
        for name in "before", "reduce", "iterator":
            result = self.sheaf("check", FOLDER / "ops" / "refused" / f"{name}.pb")
            self.assertEqual(result.returncode, 2)
            self.assertIn("reads a variable which then changes", result.stderr)

    def test_the_manual_lists_the_table(self):
        section = (ROOT / "docs" / "tff.md").read_text().split("## Ops")[1].split("\n#")[0]
        rows = "".join(line for line in section.splitlines() if line.startswith("|"))
        self.assertEqual(set(re.findall(r"`(\w+)`", rows)), OPS)

    def test_every_op_is_recorded(self):
        recorded = b"".join(path.read_bytes() for kind in ("pb", "graphdef")
                            for path in FOLDER.glob(f"*/*.{kind}"))
        self.assertEqual([op for op in OPS if field(2, op) not in recorded], [])

    def test_a_message_is_known_by_its_content(self):
        (self.folder / "program").write_bytes((FOLDER / "tff" / "tables_fixed.pb").read_bytes())
        self.assertEqual(self.succeed("check", "program").stdout, "(str[?] -> int64[?])\n")


def attribute(value):
    if isinstance(value, bool):
        return field(5, int(value))
    return value if isinstance(value, bytes) else field(3 if isinstance(value, int) else 2, value)


def function_value(name):
    return field(10, field(1, name))


def node(name, op, *inputs, **attributes):
    return field(1, name) + field(2, op) + field(3, list(inputs)) + field(
        5, [field(1, key) + field(2, attribute(value)) for key, value in attributes.items()])


def constant(name, values, *sizes):
    shape = field(2, [field(1, size) for size in sizes])
    return node(name, "Const", value=field(8, field(1, DTYPES["int32"]) + field(2, shape)
                                           + field(7, values)))


def function(name, nodes, *results, takes="a"):
    """Each letter of `takes` is an argument."""
    names = [f"r{i}" for i in range(len(results))]
    signature = (field(1, name) + field(2, [field(1, letter) for letter in takes])
                 + field(3, [field(1, each) for each in names]))
    return field(1, signature) + field(3, nodes) + field(
        4, [field(1, each) + field(2, result) for each, result in zip(names, results)])


def program(*nodes, library=()):
    """From the int32 "x" to the int32 "y"."""
    graph = field(1, [node("x", "Placeholder"), *nodes]) + field(2, field(1, list(library)))
    return bound_graph(graph, (tensor_type("int32"), tensor_binding("x:0")),
                       (tensor_type("int32"), tensor_binding("y:0")))


def reader_of_a_variable(*route, changes):
    """`route` makes the dataset "e" of the dataset "d", which holds a 1, and the variable "v",
    which is x. The result is 1 and the sum of "e", after "v" has perhaps become 1."""
    def adding(dataset, variable):
        return node("m", "MapDataset", dataset, variable, f=function_value("add"))

    library = [
        function("add", [node("n", "ReadVariableOp", "v"), node("s", "AddV2", "a", "n:value:0")],
                 "s:z:0", takes="av"),
        function("sum", [node("s", "AddV2", "a", "b")], "s:z:0", takes="ab"),
        function("nest", [node("t", "TensorDataset", "a"), adding("t:handle:0", "v")], "m:handle:0",
                 takes="av"),
        function("mapped", [adding("d", "v")], "m:handle:0", takes="dv"),
        function("plain", [], "d", takes="dv"),
        function("test", [], "n", takes="ndv"),
        function("step", [node("z", "ZerosLike", "n"), adding("d", "v")], "z:y:0", "m:handle:0",
                 "v", takes="ndv")]
    return program(
        constant("one", [1]), node("v", "VarHandleOp"), node("set", "AssignVariableOp", "v", "x"),
        node("d", "TensorDataset", "one", "^set"), *route,
        node("change", "AssignVariableOp", "v", "one" if changes else "x", "^e"),
        node("y", "ReduceDataset", "e", "one", "^change", f=function_value("sum"),
             Tstate=field(1, field(6, DTYPES["int32"]))), library=library)


class Written(CommandTest):
    def run_message(self, message, argument="5"):
        (self.folder / "p.pb").write_bytes(message)
        return self.sheaf("run", "p.pb", "--arg", "-", stdin=argument)

    def test_truncated_remainders_are_exact(self):
        pairs = [(-2.39, 1e9), (2.39, -1e9), (-1e-30, 1), (-7.5, 2), (7.5, -2), (-4, 2), (-0.0, 3),
                 (-2.5, math.inf)]
        vector = tensor_type("float64", -1)
        for op in "Mod", "TruncateMod":
            graph = field(1, [node("x", "Placeholder"), node("y", "Placeholder"),
                              node("z", op, "x", "y")])
            both = (struct_type([("", vector)] * 2),
                    struct_binding(map(tensor_binding, ["x:0", "y:0"])))
            result = self.run_message(bound_graph(graph, both, (vector, tensor_binding("z:0"))),
                                      json.dumps([*zip(*pairs)]).replace("Infinity", '"Infinity"'))
            self.assertEqual(repr(json.loads(result.stdout)), repr([math.fmod(*p) for p in pairs]))

    def test_an_unknown_variant_is_not_read_as_an_empty_one(self):
        def adding(tensor):
            return program(node("c", "Const", value=field(8, field(1, DTYPES["int32"]) + tensor)),
                           node("y", "AddV2", "x", "c"))

        new = field(99, "new")
        for message, words in [
                (adding(new), "field 99 of the message TensorProto"),
                (program(node("y", "Squeeze", "x", squeeze_dims=field(1, new))), "AttrList"),
                (field(8, new), "field 99 of the message Struct"),
                (field(9, field(1, field(8, b"")) + field(2, "a")), "Selection.name"),
                (field(1, field(1, field(1, new))), "field 99 of the message Type")]:
            result = self.run_message(message)
            self.assertEqual((result.returncode, result.stdout), (2, ""))
            self.assertIn(words, result.stderr)
        self.assertEqual(self.run_message(adding(field(7, 2) + new) + new).stdout, "7\n")

    def test_one_message_lists_all_that_is_missing(self):
        first = program(
            node("a", "FFT", "x"), node("b", "FFT", "a"), node("unneeded", "Cholesky", "x"),
            node("c", "Cast", "b", DstT=field(6, DTYPES["qint8"])),
            node("d", "BiasAddGrad", "c", data_format="HWCN"), node("e", "RandomGamma", "d"),
            node("y", "PartitionedCall", "e", f=function_value("f")),
            library=[function("f", [node("n", "Abs", "a", novelty=1)], "n:y:0")])
        second = program(
            constant("m", [1], 2, 2), node("a", "Cumsum", "m", "x"), node("b", "Erf", "m"),
            node("c", "ReverseV2", "m", "x"),
            node("d", "PartitionedCall", "x", f=function_value("f")),
            node("y", "AddN", "a", "b", "c", "d"),
            library=[function("f", [constant("v", [1], 2),
                                    node("n", "Split", "a", "v", num_split=2)], "n:output:0")])
        leaves = [first, second, field(13, b""), field(3, field(1, "federated_magic"))]
        result = self.run_message(field(8, field(1, [field(2, leaf) for leaf in leaves])))
        self.assertEqual((result.returncode, result.stdout), (2, ""))
        listed = [re.split(r" \(|,", line)[0].strip() for line in result.stderr.splitlines()[1:]]
        self.assertEqual(listed, [
            "the op FFT", "the dtype DT_QINT8",
            "BiasAddGrad with data_format=HWCN", "the op RandomGamma",
            "Abs with the attribute novelty", "the op Erf", "Cumsum with a computed axis",
            "ReverseV2 with computed axes", "Split with a computed axis",
            "a computation of the kind tensorflow_function", "the intrinsic federated_magic"])

    def test_malformed_graphs(self):
        again = node("n", "PartitionedCall", "a", f=function_value("f"))
        for complaint, message in {
            "depends on itself": program(node("y", "Neg", "z"), node("z", "Neg", "y")),
            'node "y" depends': program(node("y", "Neg", "x", "^y")),
            'no node for "w"': program(node("y", "Neg", "w")),
            'no node for "y:0"': program(),
            "two nodes are named": program(node("y", "Neg", "x"), node("y", "Abs", "x")),
            "has no output 3": program(node("z", "Neg", "x"), node("y", "Neg", "z:3")),
            "names no output": program(node("y", "Neg", "x:-1")),
            "expected 2 inputs, found 1": program(node("y", "Mul", "x")),
            "follows a control input": program(node("y", "Neg", "^x", "x")),
            "nothing is fed": program(node("y", "Placeholder")),
            "expected a dataset": program(node("y", "TakeDataset", "x", "x")),
            "before it is initialized": program(node("v", "VarHandleOp"),
                                                node("y", "ReadVariableOp", "v")),
            "of the wrong kind": program(node("y", "Pack", "x", axis="0")),
            "expected 2 values, found 3": program(constant("y", [1, 2, 3], 2)),
            "differ in shape": program(constant("y", [1, 2], 2)),
            'no function "g"': program(node("y", "PartitionedCall", "x", f=function_value("g"))),
            "calls itself": program(node("y", "f", "x"),
                                    library=[function("f", [again], "n:output:0")]),
            "binding does not fit": bound_graph(b"", (struct_type([]), tensor_binding("x")),
                                                (struct_type([]), struct_binding([]))),
            "cut short": program(node("y", "Neg", "x"))[:-9],
        }.items():
            with self.subTest(complaint):
                self.assert_refused(self.run_message(message), "p.pb", complaint)

    def test_dataflow_that_is_no_branch_or_loop(self):
        start = [constant("zero", [0]), node("p", "Less", "x", "zero"),
                 node("s", "Switch", "x", "p")]
        good = program(*start, node("n", "Neg", "s:1"), node("y", "Merge", "s", "n"))
        self.assertEqual([self.run_message(good, x).stdout for x in ("-4", "3")], ["4\n", "3\n"])
        for complaint, nodes in {
            "one side of a Switch": [node("y", "Neg", "s")],
            "both outputs of a Switch": [node("y", "AddV2", "s", "s:1")],
            "two sides of one predicate": [node("y", "Merge", "s", "x")],
            "expected a bool": [node("t", "Switch", "x", "x"), node("n", "Neg", "t"),
                                node("y", "Merge", "n", "t:1")],
            "without a LoopCond": [node("e", "Enter", "x", frame_name="f"), node("n", "Neg", "e"),
                                   node("y", "Exit", "n")],
            "different conditions": [node("y", "Exit", "x")],
        }.items():
            with self.subTest(complaint):
                result = self.run_message(program(*start, *nodes))
                self.assertEqual(result.returncode, 2)
                self.assertIn(complaint, result.stderr)

    def test_a_dataset_remembers_what_it_read_wherever_it_goes(self):
        def chosen(first, second):
            return node("e", "If", "x", "d", "v", then_branch=function_value(first),
                        else_branch=function_value(second))

        loop = node("w", "While", "x", "d", "v", cond=function_value("test"),
                    body=function_value("step"))
        for wanted, *route in [
                (7, node("e", "FlatMapDataset", "d", "v", f=function_value("nest"))),
                (7, chosen("mapped", "plain")), (2, chosen("plain", "mapped")),
                (7, loop, node("e", "Identity", "w:1"))]:
            result = self.run_message(reader_of_a_variable(*route, changes=False))
            self.assertEqual(result.stdout, f"{wanted}\n", result.stderr)
            result = self.run_message(reader_of_a_variable(*route, changes=True))
            self.assertEqual(result.returncode, 2)
            self.assertIn("reads a variable which then changes", result.stderr)

    def test_an_infinite_gradient_is_not_lost_in_a_relu(self):
        vector = tensor_type("float32", 3)
        for op, last in ("ReluGrad", '"Infinity"'), ("Relu6Grad", '"NaN"'):
            graph = field(1, [node("g", "Placeholder"), node("x", "Placeholder"),
                              node("y", op, "g", "x")])
            parameter = (struct_type([("", vector)] * 2),
                         struct_binding(map(tensor_binding, ("g:0", "x:0"))))
            result = self.run_message(
                bound_graph(graph, parameter, (vector, tensor_binding("y:0"))),
                '[["Infinity", 2, "Infinity"], [-1, 1, 7]]')
            self.assertEqual(json.loads(result.stdout), ["NaN", 2, json.loads(last)])

    def test_a_long_chain_needs_no_deep_stack(self):
        chain = [node(f"n{i}", "Identity", f"n{i + 1}") for i in range(50000)]
        message = program(node("y", "Neg", "n0"), *chain, node("n50000", "Square", "x"))
        self.assertEqual(self.run_message(message).stdout, "-25\n")

    def test_what_fails_in_tensorflow_fails_here(self):
        message = program(constant("ten", [10]), node("small", "Less", "x", "ten"),
                          node("check", "Assert", "small"),
                          node("y", "FloorDiv", "ten", "x", "^check"))
        self.assertEqual(self.run_message(message, "3").stdout, "3\n")
        for argument, complaint in ("0", "divided by zero"), ("10", '"check" (Assert)'):
            result = self.run_message(message, argument)
            self.assertEqual(result.returncode, 1)
            self.assertIn(complaint, result.stderr)

    def test_what_depends_on_a_computed_shape_is_checked(self):
        start = [constant("zero", [0]), constant("one", [1]),
                 node("r", "Range", "zero", "x", "one")]
        squeezed = program(*start, node("s", "Squeeze", "r"), node("y", "Rank", "s"))
        summed = program(*start, node("s", "Squeeze", "r"), node("y", "Sum", "s", "zero"))
        turned = program(constant("zero", [0]), constant("m", [1], 2, 3),
                         node("order", "Pack", "x", "zero"), node("t", "Transpose", "m", "order"),
                         constant("both", [0, 1], 2), node("y", "Sum", "t", "both"))
        for message, good, wanted, bad, complaint in [
                (squeezed, "3", "1\n", "1", "give tf.squeeze its axes"),
                (summed, "3", "3\n", "1", "give tf.squeeze its axes"),
                (turned, "1", "6\n", "0", "given twice"),
                (turned, "1", "6\n", "2", "out of range")]:
            self.assertEqual(self.run_message(message, good).stdout, wanted)
            result = self.run_message(message, bad)
            self.assertEqual(result.returncode, 1)
            self.assertIn(complaint, result.stderr)

    def test_damaged_programs_never_crash(self):
        chance = random.Random(0)
        for name in "matmul_slices", "dataset_loops_iterator", "variable_twice", "select_rows":
            for _ in range(15):
                content = bytearray((FOLDER / "tff" / f"{name}.pb").read_bytes())
                content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
                (self.folder / "p.pb").write_bytes(content)
                result = self.sheaf("check", "p.pb", errors="replace")
                self.assertIn(result.returncode, (0, 2), result.stderr)


if __name__ == "__main__":
    unittest.main()
