"""TensorFlow Federated's service and the health service, as gRPC's own client sees them."""

import importlib
import json
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

from workers import ENDLESS, ROOT, TIMEOUT, WorkerTest, make_certificates, remote, wait_until

WIRE = ROOT / "tests" / "serialization" / "wire"
SENT_GRAPH = ROOT / "tests" / "importers" / "ops" / "sent.graphdef"
SHUFFLED = [{"y": [2, 4, 1, 5], "x": list("bdae")}, {"y": [3, 2, 4, 1], "x": list("cbda")},
            {"y": [5, 3], "x": list("ec")}]  # as TensorFlow reads that graph
Code = grpc.StatusCode
DTYPES = {1: "float32", 2: "float64", 3: "int32", 4: "uint8", 5: "int16", 6: "int8", 8: "complex64",
          9: "int64", 10: "bool", 14: "bfloat16", 17: "uint16", 18: "complex128", 19: "float16",
          22: "uint32", 23: "uint64"}


def import_messages():
    with tempfile.TemporaryDirectory() as folder:
        protos = [*ROOT.glob("serialization/protobuf/*.proto"),
                  *ROOT.glob("transports/grpc/*.proto")]
        subprocess.run(["protoc", f"-I{ROOT}", f"--python_out={folder}", *protos], check=True)
        sys.path.insert(0, folder)
        return [importlib.import_module(f"{name}_pb2") for name in
                ("transports.grpc.executor", "transports.grpc.health",
                 "serialization.protobuf.value", "serialization.protobuf.graph")]


messages, health, values, graphs = import_messages()
Value = values.Value


def plain_string(data):
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"hex": data.hex()}


def plain_number(number):
    if isinstance(number, complex):
        return [number.real, number.imag]
    return number if np.isfinite(number) else str(number)


def elements_of(array):
    form, dtype = array.WhichOneof("kind"), DTYPES.get(array.dtype)
    if form == "string_list":
        return [plain_string(data) for data in array.string_list.value]
    stored = {"bfloat16": "uint16", "float16": "uint16", "complex64": "float32",
              "complex128": "float64"}.get(dtype, dtype)
    numbers = (np.frombuffer(array.content, stored) if form == "content"
               else np.array(getattr(array, form).value, stored))
    if dtype == "bfloat16":
        numbers, dtype = numbers.astype(np.uint32) << 16, "float32"
    return [plain_number(number) for number in numbers.view(dtype).tolist()]


def plain_array(array):
    elements = elements_of(array)
    nested = np.empty(len(elements), object)
    for index, element in enumerate(elements):
        nested[index] = element
    return nested.reshape(array.shape.dim).tolist()


def plain_struct(names, fields):
    return dict(zip(names, fields)) if names and all(names) else list(fields)


def plain_element(type_, leaves):
    if not type_.HasField("struct"):
        return plain_array(next(leaves))
    fields = type_.struct.element
    return plain_struct([field.name for field in fields],
                        [plain_element(field.value, leaves) for field in fields])


def plain(value):
    """A Value as index.json writes it."""
    if value.HasField("struct"):
        fields = value.struct.element
        return plain_struct([field.name for field in fields], [plain(f.value) for f in fields])
    if value.HasField("sequence"):
        return [plain_element(value.sequence.element_type, iter(element.flat_value))
                for element in value.sequence.element]
    if value.HasField("federated"):
        members = [plain(member) for member in value.federated.value]
        return members[0] if value.federated.type.all_equal else members
    return plain_array(value.array)


def array_of(type_, content):
    if type_.tensor.dtype not in DTYPES:
        strings = np.array(content, object)
        return {"dtype": type_.tensor.dtype, "shape": {"dim": strings.shape},
                "string_list": {"value": [string.encode() for string in strings.flat]}}
    numbers = np.array(content, DTYPES[type_.tensor.dtype])
    return {"dtype": type_.tensor.dtype, "shape": {"dim": numbers.shape},
            "content": numbers.tobytes()}


def fields_of(type_, content):
    return [(field, content[field.name if isinstance(content, dict) else index])
            for index, field in enumerate(type_.struct.element)]


def arrays_of(type_, content):
    if not type_.HasField("struct"):
        return [array_of(type_, content)]
    return [array for field, part in fields_of(type_, content)
            for array in arrays_of(field.value, part)]


def value_of(type_, content):
    """The reverse of `plain`."""
    if type_.HasField("struct"):
        return Value(struct={"element": [{"name": field.name, "value": value_of(field.value, part)}
                                         for field, part in fields_of(type_, content)]})
    if type_.HasField("sequence"):
        element = type_.sequence.element
        return Value(sequence={"element_type": element, "element": [
            {"flat_value": arrays_of(element, each)} for each in content]})
    if type_.HasField("federated"):
        members = [content] if type_.federated.all_equal else content
        return Value(federated={"type": type_.federated, "value": [
            value_of(type_.federated.member, member) for member in members]})
    return Value(array=array_of(type_, content))


def leaves_of(content):
    if isinstance(content, dict):
        content = list(content.items())
    if not isinstance(content, (list, tuple)):
        return [{"Infinity": "inf", "-Infinity": "-inf", "NaN": "nan"}.get(content, content)]
    return [leaf for part in content for leaf in leaves_of(part)]


def fixture(name):
    return Value.FromString((WIRE / name).read_bytes())


def older_fixture(name):
    return Value.FromString((WIRE / "older" / name).read_bytes())


def tensor_proto(**fields):
    return Value(tensor={"type_url": "type.googleapis.com/tensorflow.TensorProto",
                         "value": graphs.TensorProto(**fields).SerializeToString()})


def tensor_in(value):
    return graphs.TensorProto.FromString(value.tensor.value)


def zeros(size):
    return Value(array={"dtype": 4, "shape": {"dim": [size]}, "content": bytes(size)})


class Executor:
    def __init__(self, channel, clients=3):
        self.channel = channel
        cardinalities = [{"placement": {"uri": "clients"}, "cardinality": clients},
                         {"placement": {"uri": "server"}, "cardinality": 1}]
        cardinalities = cardinalities[clients is None:]
        self.id = self.ask("GetExecutor", "GetExecutor", cardinalities=cardinalities).executor

    def ask(self, method, response, timeout=TIMEOUT, **fields):
        request = getattr(messages, f"{method}Request")(**fields)
        stub = self.channel.unary_unary(f"/tensorflow_federated.v0.ExecutorGroup/{method}")
        reply = stub(request.SerializeToString(), timeout=timeout)
        return getattr(messages, f"{response}Response").FromString(reply)

    def create(self, kind, **fields):
        return self.ask(f"Create{kind}", "Create", executor=self.id, **fields).value_ref

    def value(self, value):
        return self.create("Value", value=value)

    def call(self, function, argument=None):
        return self.create("Call", function_ref=function, argument_ref=argument)

    def struct(self, *fields):
        return self.create("Struct", element=[{"value_ref": field} for field in fields])

    def compute(self, reference, **options):
        reply = self.ask("Compute", "Compute", executor=self.id, value_ref=reference, **options)
        return reply.value

    def dispose(self, *references):
        self.ask("Dispose", "Dispose", executor=self.id, value_ref=references)

    def close(self):
        self.ask("DisposeExecutor", "Dispose", executor=self.id)


class StockClient(WorkerTest):
    def channel(self, worker, credentials=None):
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        channel = (grpc.secure_channel(worker.address, credentials, options) if credentials
                   else grpc.insecure_channel(worker.address, options))
        self.addCleanup(channel.close)
        return channel

    def assert_status(self, code, part, action, *arguments, **options):
        with self.assertRaises(grpc.RpcError) as caught:
            action(*arguments, **options)
        self.assertEqual(caught.exception.code(), code, caught.exception.details())
        self.assertIn(part, caught.exception.details())

    def program(self, text):
        (self.folder / "program.sheaf").write_text(text)
        stored = self.output_of(self.start("check", "program.sheaf", "--emit", "json"))
        return Value(computation={"json": stored.encode()})

    def check_fixtures(self, channel):
        for entry in json.loads((WIRE / "index.json").read_text()):
            with self.subTest(file=entry["file"]):
                executor = Executor(channel, entry.get("clients", 3))
                reference = executor.value(fixture(entry["file"]))
                if entry["kind"] == "computation":
                    name = entry["argument_file"]
                    reference = executor.call(reference, name and executor.value(fixture(name)))
                self.assertEqual(json.dumps(plain(executor.compute(reference))),
                                 json.dumps(entry.get("value", entry.get("expected"))))
                executor.close()

    def test_fixtures(self):
        self.check_fixtures(self.channel(self.worker()))

    def test_fixtures_under_approval(self):
        self.check_fixtures(self.channel(self.worker("--record", "programs")))

    def test_programs_with_graphs(self):
        channel, folder = self.channel(self.worker()), ROOT / "tests" / "importers" / "tff"
        for case in map(json.loads, (folder / "cases.jsonl").read_text().splitlines()):
            with self.subTest(case["name"]):
                program = Value()
                program.computation.ParseFromString((folder / case["file"]).read_bytes())
                signature = program.computation.type.function
                executor = Executor(channel, case.get("clients"))
                argument = (executor.value(value_of(signature.parameter, case["arg"]))
                            if "arg" in case else None)
                result = plain(executor.compute(executor.call(executor.value(program), argument)))
                self.assertEqual(len(leaves_of(result)), len(leaves_of(case["result"])))
                for found, wanted in zip(leaves_of(result), leaves_of(case["result"])):
                    self.assertAlmostEqual(found, wanted, delta=1e-4)

    def test_tensors_of_older_clients(self):
        channel = self.channel(self.worker())
        sent, older = older_fixture("tensor.pb"), Executor(channel)
        self.assertEqual(older.compute(older.value(sent)), sent)
        doubled = older.call(older.value(self.program("(x: float32[2] -> 2 * x)")),
                             older.value(sent))
        self.assertEqual(tensor_in(older.compute(doubled)).tensor_content,
                         np.float32([3, 4]).tobytes())
        short = tensor_proto(dtype=7, tensor_shape={"dim": [{"size": 3}]}, string_val=[b"a", b"b"])
        self.assertEqual(tensor_in(older.compute(older.value(short))).string_val,
                         [b"a", b"b", b"b"])
        words = {"dtype": 7, "tensor_shape": {"dim": [{"size": 2}]}}
        packed = older.value(tensor_proto(**words, tensor_content=b"\2\1abc"))
        self.assertEqual(tensor_in(older.compute(packed)).string_val, [b"ab", b"c"])
        self.assert_status(Code.INVALID_ARGUMENT, "expected 4 bytes of strings", older.value,
                           tensor_proto(**words, tensor_content=b"\2\2abc"))
        # A client that has sent no tensor yet may be of any release.
        unknown = Executor(channel)
        result = unknown.call(unknown.value(self.program("( -> [1.5, 2.0])")))
        both = unknown.compute(result)
        self.assertEqual((both.tensor, plain(both)), (sent.tensor, [1.5, 2]))
        unknown.value(zeros(1))
        self.assertFalse(unknown.compute(result).HasField("tensor"))

    def test_datasets_of_older_clients(self):
        channel = self.channel(self.worker())
        shuffled = Value(sequence={"element_type": {"struct": {"element": [
            {"name": name, "value": {"tensor": {"dtype": dtype, "dims": [-1]}}}
            for name, dtype in (("y", 3), ("x", 7))]}}})
        shuffled.sequence.serialized_graph_def = SENT_GRAPH.read_bytes()
        for sent, wanted in [(older_fixture("list.pb"), [1, 2, 3]),
                             (older_fixture("dataset.pb"), [[1, 2], [3]]), (shuffled, SHUFFLED)]:
            older, newer = Executor(channel), Executor(channel)
            answer = older.compute(older.value(sent))
            self.assertTrue(answer.sequence.serialized_graph_def)
            self.assertFalse(answer.sequence.element)
            newer.value(fixture("15_sequence_scalars.pb"))
            for each in sent, answer:
                self.assertEqual(plain(newer.compute(newer.value(each))), wanted)

    def test_a_graph_beside_the_elements_takes_little_of_the_budget(self):
        executor = Executor(self.channel(self.worker("--max-memory-bytes", 20_000_000)))
        numbers = executor.call(executor.value(self.program("( -> sequence_range(10000))")))
        self.assertEqual(plain(executor.compute(numbers)), list(range(10000)))

    def test_a_dataset_graph_is_under_the_workers_limits(self):
        sent = older_fixture("list.pb")
        graph = graphs.GraphDef.FromString(sent.sequence.serialized_graph_def)
        result = next(node for node in graph.node if node.op == "_Retval")
        graph.node.add(name="count", op="Const", attr=[
            {"key": "value", "value": {"tensor": {"dtype": 9, "int64_val": [-1]}}}])
        graph.node.add(name="endless", op="RepeatDataset", input=[result.input[0], "count"])
        result.input[0] = "endless"
        sent.sequence.serialized_graph_def = graph.SerializeToString()
        executor = Executor(self.channel(self.worker("--max-memory-bytes", 5_000_000)))
        huge = tensor_proto(dtype=1, tensor_shape={"dim": [{"size": 1 << 30}]}, float_val=[1])
        for each in sent, huge:
            self.assert_status(Code.RESOURCE_EXHAUSTED, "budget", executor.value, each)
        self.assertEqual(plain(executor.compute(executor.value(zeros(1)))), [0])
        worker = self.worker()
        impatient = Executor(self.channel(worker))
        self.assert_status(Code.DEADLINE_EXCEEDED, "", impatient.create, "Value", value=sent,
                           timeout=0.05)
        impatient.channel.close()
        executor = Executor(self.channel(worker))
        self.assertEqual(plain(executor.compute(executor.value(zeros(1)))), [0])

    def test_a_round_on_datasets_of_an_older_client(self):
        executor = Executor(self.channel(self.worker()), 2)
        members = [older_fixture("list.pb")] * 2
        data = Value(federated={"type": {"placement": {"value": {"uri": "clients"}}},
                                "value": members})
        total = self.program("(x: {int32*}@CLIENTS -> "
                             "federated_sum(federated_map((s: int32* -> sequence_sum(s)), x)))")
        result = executor.call(executor.value(total), executor.value(data))
        self.assertEqual(plain(executor.compute(result)), 12)
        for old, new, code, words in [
                (b"TensorSliceDataset", b"SomeUnknownDataset", Code.UNIMPLEMENTED, "SomeUnknown"),
                (b"_Retval", b"_Unused", Code.INVALID_ARGUMENT, "one _Retval")]:
            broken = Value.FromString(members[0].SerializeToString().replace(old, new))
            self.assert_status(code, words, executor.value, broken)

    def test_fixtures_over_mutual_tls(self):
        make_certificates(self.site, "caller", "worker=127.0.0.1")
        make_certificates(self.folder, "stranger")
        worker = self.worker("--tls-certificate", "worker.pem", "--tls-key", "worker.key",
                             "--tls-authority", "authority.pem")

        def channel_as(*files):
            pems = [file.read_bytes() for file in (self.site / "authority.pem", *files)]
            return self.channel(worker, grpc.ssl_channel_credentials(*pems))

        self.check_fixtures(channel_as(self.site / "caller.key", self.site / "caller.pem"))
        for channel in (channel_as(), self.channel(worker),
                        channel_as(self.folder / "stranger.key", self.folder / "stranger.pem")):
            self.assert_status(Code.UNAVAILABLE, "", Executor, channel)

    def test_structs_selections_and_concurrent_calls(self):
        executor = Executor(self.channel(self.worker()))
        function = executor.value(fixture("23_select.pb"))
        vector = executor.create("Selection", index=1,
                                 source_ref=executor.value(fixture("23_select.arg.pb")))

        def select(number):
            scalar = executor.value(Value(array={"dtype": 3, "int32_list": {"value": [number]}}))
            return plain(executor.compute(executor.call(function, executor.struct(scalar, vector))))

        with ThreadPoolExecutor(8) as pool:
            self.assertEqual(list(pool.map(select, range(40))),
                             [{"first": [1, 8], "second": number} for number in range(40)])

    def test_functions_without_types(self):
        executor = Executor(self.channel(self.worker()))
        identity = {"lambda": {"parameter_name": "x", "result": {"reference": {"name": "x"}}}}
        mapping, total, function = (executor.value(Value(computation=form)) for form in (
            {"intrinsic": {"uri": "federated_map"}}, {"intrinsic": {"uri": "federated_sum"}},
            identity))
        pair = executor.struct(function, executor.value(fixture("25_sum.arg.pb")))
        result = executor.call(total, executor.call(mapping, pair))
        self.assertEqual(plain(executor.compute(result)), 6)
        self.assert_status(Code.INVALID_ARGUMENT, "without a type", executor.compute, pair)

    def test_the_statuses_that_tff_expects(self):
        channel = self.channel(self.worker())
        executor = Executor(channel, 2)
        number = executor.value(fixture("01_scalar_int32.pb"))
        self.assert_status(Code.INVALID_ARGUMENT, "clients", executor.value,
                           fixture("25_sum.arg.pb"))
        self.assert_status(Code.INVALID_ARGUMENT, "cannot call", executor.call, number)
        self.assert_status(Code.INVALID_ARGUMENT, "missing", executor.create, "Value")
        self.assert_status(Code.INVALID_ARGUMENT, "-1", Executor, channel, -1)
        self.assert_status(Code.INVALID_ARGUMENT, "limit", Executor, channel, 2 ** 31 - 1)
        unknown = Value(computation={"intrinsic": {"uri": "federated_élan%"}})
        self.assert_status(Code.UNIMPLEMENTED, "federated_élan%",
                           lambda: executor.call(executor.value(unknown), number))
        self.assert_status(Code.UNIMPLEMENTED, "", channel.unary_unary("/no.Such/Method"), b"")
        self.assert_status(Code.INVALID_ARGUMENT, "malformed", channel.unary_unary(
            "/tensorflow_federated.v0.ExecutorGroup/CreateValue"), b"\x0a\x05x")
        for _ in range(2):
            executor.dispose(number)
        self.assert_status(Code.NOT_FOUND, number.id, executor.compute, number)
        for _ in range(2):
            executor.close()
        executor.dispose(number)
        self.assert_status(Code.FAILED_PRECONDITION, "GetExecutor", executor.compute, number)

    def test_callers_cannot_reach_each_others_values(self):
        worker = self.worker()
        owner, other = Executor(self.channel(worker)), Executor(self.channel(worker))
        secret = owner.value(fixture("01_scalar_int32.pb"))
        for executor in other, Executor(owner.channel):
            executor.value(fixture("09_string_scalar.pb"))
            self.assert_status(Code.NOT_FOUND, "", executor.compute, secret)
        other.id = owner.id
        self.assert_status(Code.FAILED_PRECONDITION, "", other.compute, secret)
        other.dispose(secret)
        other.close()
        self.assertEqual(plain(owner.compute(secret)), -7)

    def test_limits(self):
        worker = self.worker("--max-values", 3, "--max-message-bytes", 99_999)
        executor = Executor(self.channel(worker))
        self.assert_status(Code.RESOURCE_EXHAUSTED, "limit of 99999", executor.value,
                           zeros(3 << 20))
        first, _ = executor.value(zeros(1)), executor.value(zeros(1))
        self.assert_status(Code.RESOURCE_EXHAUSTED, "limit of 3 values", executor.value, zeros(1))
        executor.dispose(first)
        executor.value(zeros(1))

    def test_the_limit_on_clients_holds_without_a_cardinality(self):
        executor = Executor(self.channel(self.worker("--max-clients", 2)), None)
        self.assert_status(Code.INVALID_ARGUMENT, "limit of 2", executor.value,
                           fixture("25_sum.arg.pb"))

    def test_calls_count_until_they_end(self):
        executor = Executor(self.channel(self.worker("--max-values", 4)))
        quick, endless = (executor.value(self.program(text)) for text in ("( -> 1)", ENDLESS))
        for _ in range(10):
            executor.compute(result := executor.call(quick))
            executor.dispose(result)
        for _ in range(4):
            executor.dispose(executor.call(endless))
        self.assert_status(Code.RESOURCE_EXHAUSTED, "4 calls in progress", executor.call, endless)

    def test_compression_is_unimplemented(self):
        check = self.channel(self.worker()).unary_unary("/grpc.health.v1.Health/Check")
        self.assert_status(Code.UNIMPLEMENTED, "compressed", check, bytes(10_000),
                           compression=grpc.Compression.Gzip)

    def test_remote_says_that_it_cannot_call_a_worker_of_tff(self):
        service = grpc.method_handlers_generic_handler(
            "tensorflow_federated.v0.ExecutorGroup",
            {"GetExecutor": grpc.unary_unary_rpc_method_handler(lambda request, context: b"")})
        server = grpc.server(ThreadPoolExecutor(1), [service])
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        self.addCleanup(server.stop, None)
        self.assert_fails(self.start_run([remote(address)], "1 + 2"), 1, address,
                          "cannot call TensorFlow Federated's workers")

    def test_what_a_vanished_caller_held_is_freed(self):
        worker = self.worker("--max-memory-bytes", 3_800_000)
        hoarder, other = Executor(self.channel(worker)), Executor(self.channel(worker))
        first = hoarder.value(zeros(1_000_000))
        hoarder.struct(first)
        hoarder.dispose(first)
        self.assert_status(Code.RESOURCE_EXHAUSTED, "budget", other.value, zeros(1_600_000))
        hoarder.channel.close()

        def fits():
            try:
                return other.value(zeros(1_600_000))
            except grpc.RpcError:
                return False

        wait_until(fits)

    def test_a_small_message_cannot_unpack_beyond_the_budget(self):
        executor = Executor(self.channel(self.worker("--max-memory-bytes", 1_000_000)))
        fields = Value(struct={"element": [{"value": {"struct": {}}}] * 20_000})
        self.assert_status(Code.RESOURCE_EXHAUSTED, "budget", executor.value, fields)

    def test_a_deadline_and_then_disposal_end_a_loop(self):
        worker = self.worker()
        executor = Executor(self.channel(worker))
        endless = executor.call(executor.value(self.program(ENDLESS)))
        self.assert_status(Code.DEADLINE_EXCEEDED, "", executor.compute, endless, timeout=0.05)
        worker.wait_until_busy()
        executor.close()
        worker.wait_until_idle()

    def test_errors_do_not_quote_the_data(self):
        (self.site / "secret.json").write_text("730519")
        worker = self.worker()
        executor = Executor(self.channel(worker))
        read = executor.value(self.program('( -> data("file:secret.json", int32))'))
        secret = executor.create("Selection", source_ref=executor.struct(executor.call(read)))
        pick = executor.value(self.program("(i: int32 -> gather([1, 2], i))"))
        with self.assertRaises(grpc.RpcError) as caught:
            executor.compute(executor.call(pick, secret))
        self.assertIn("in its log", caught.exception.details())
        self.assertNotIn("730519", caught.exception.details())
        self.assertIn("730519", worker.messages())
        own = executor.value(Value(array={"dtype": 3, "int32_list": {"value": [99]}}))
        self.assert_status(Code.INTERNAL, "99", executor.compute, executor.call(pick, own))

    def test_approval_applies_here_too(self):
        (self.site / "approved").touch()
        (self.site / "secret.json").write_text("1")
        executor = Executor(self.channel(self.worker("--approved", "approved")))
        data = {"type": {"tensor": {"dtype": 3}}, "data": {"uri": "file:secret.json"}}
        total = executor.value(Value(computation={"intrinsic": {"uri": "federated_sum"}}))
        members = fixture("25_sum.arg.pb")
        self.assert_status(Code.INVALID_ARGUMENT, "approved", executor.call, total,
                           executor.value(members))
        members.federated.value[0].CopyFrom(Value(computation=data))
        for value in (fixture("25_sum.pb"), Value(computation=data), members,
                      older_fixture("list.pb")):
            self.assert_status(Code.INVALID_ARGUMENT, "approved", executor.value, value)

    def test_results_carry_their_data_to_the_next_program(self):
        (self.site / "secret.json").write_text("1234")
        (self.site / "public.json").write_text("2")
        pair = '<data("file:{0}.json", int32), 0>'
        texts = {"exact": "(x: int32 -> x + 1)", "coarse": "(x: int32 -> sign(x))",
                 "apply": "(f: (int32 -> int32), x: int32 -> f(x))",
                 "server": "(x: int32@SERVER -> x)",
                 "feed": '(f: (int32 -> int32) -> f(data("file:secret.json", int32)))',
                 "placed": f"( -> federated_value_at_server({pair.format('secret')}))",
                 **{name: f"( -> {pair.format(name)})" for name in ("secret", "public")}}
        programs = {name: self.program(text) for name, text in texts.items()}

        def calls(worker):
            executor = Executor(self.channel(worker))
            known = {name: executor.value(program) for name, program in programs.items()}

            def select(source, index):
                return executor.create("Selection", source_ref=source, index=index)

            def run(name, argument):
                return lambda: plain(executor.compute(executor.call(known[name], argument)))

            both = executor.struct(executor.call(known["secret"]), executor.call(known["public"]))
            secret, public = (select(select(both, index), 0) for index in (0, 1))
            placed = executor.call(known["placed"])
            return [(run("exact", public), run("exact", secret)),
                    (run("apply", executor.struct(known["coarse"], secret)),
                     run("apply", executor.struct(known["exact"], secret))),
                    (run("feed", known["coarse"]), run("feed", known["exact"])),
                    (run("server", select(placed, 1)), run("server", select(placed, 0)))]

        for allowed, _ in calls(self.worker("--record", "programs")):
            allowed()
        (self.site / "approved").write_bytes(
            subprocess.check_output(["sha256sum", *(self.site / "programs").iterdir()]))
        results = []
        for allowed, refused in calls(self.worker("--approved", "approved")):
            results.append(allowed())
            self.assert_status(Code.INVALID_ARGUMENT, "not approved the use of data", refused)
        self.assertEqual(results, [3, 1, 1, 0])

    def test_health(self):
        worker = self.worker()
        channel = self.channel(worker)
        codecs = health.HealthRequest.SerializeToString, health.HealthResponse.FromString
        check = channel.unary_unary("/grpc.health.v1.Health/Check", *codecs)
        watch = channel.unary_stream("/grpc.health.v1.Health/Watch", *codecs)
        for service in "", "tensorflow_federated.v0.ExecutorGroup":
            self.assertEqual(check(health.HealthRequest(service=service)).status, 1)
        self.assert_status(Code.NOT_FOUND, "other", check, health.HealthRequest(service="other"))
        updates = watch(health.HealthRequest(), timeout=TIMEOUT)
        self.assertEqual(next(updates).status, 1)
        worker.process.terminate()
        self.assertEqual([update.status for update in updates], [2])
        self.assertEqual(worker.process.wait(TIMEOUT), 0)


if __name__ == "__main__":
    unittest.main()
