"""Real torch.nn modules, trained by the installed package to the weights of a plain FedAvg loop."""

import copy
import re
import tempfile
import unittest
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

import sheaf

ROOT = Path(__file__).resolve().parents[2]
ROUNDS, CLIENTS, ROWS, BATCH, RATE = 2, 2, 20, 4, 0.05
CLASSES = "sparse_categorical_crossentropy"


def plain_fedavg(module, x, y, loss):
    """Each client has as many rows, in batches of 4, 4 and 2."""
    server = copy.deepcopy(module)
    for _ in range(ROUNDS):
        states = []
        for rows in torch.arange(ROWS).chunk(CLIENTS):
            local = copy.deepcopy(server)
            optimizer = torch.optim.SGD(local.parameters(), RATE)
            for batch in rows.split(BATCH):
                optimizer.zero_grad()
                loss(local(*(part[batch] for part in x)), y[batch]).backward()
                optimizer.step()
            states.append(local.state_dict())
        server.load_state_dict({name: sum(state[name] for state in states) / CLIENTS
                                if tensor.is_floating_point() else tensor
                                for name, tensor in server.state_dict().items()})
    return server


def cross_entropy(logits, y):
    return functional.cross_entropy(logits.flatten(0, -2), y.flatten())


def train(module, x, y, model=None, **options):
    return sheaf.train(
        {"rounds": ROUNDS, "model": {"torch": module, "loss": CLASSES, **(model or {})},
         "data": {"train": {"x": x, "y": y}, "test": {"x": x, "y": y},
                  "partition": {"kind": "contiguous", "clients": CLIENTS}},
         "client": {"optimizer": {"name": "sgd", "learning_rate": RATE}, "batch_size": BATCH,
                    "shuffle": False}}, progress=False, **options)


class Lambda(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs):
        return self.function(self, *inputs)


class Transformer(nn.Module):
    """A causal language model with tied embeddings, and a buffer of each kind."""

    def __init__(self, dropout=0.0):
        super().__init__()
        self.tokens, self.head = nn.Embedding(11, 8), nn.Linear(8, 11, bias=False)
        self.head.weight = self.tokens.weight
        layer = nn.TransformerEncoderLayer(8, 2, 16, dropout, "gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)  # whose layers start equal
        self.register_buffer("positions", torch.randn(6, 8))
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(6), False)

    def forward(self, x):
        return self.head(self.encoder(self.tokens(x) + self.positions, self.mask, is_causal=True))


class Case(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        torch.set_num_threads(1)
        self.x, self.y = torch.randn(ROWS, 4), torch.randint(3, (ROWS,))
        self.tokens = torch.randint(11, (ROWS, 6))

    def assert_as_pytorch(self, module, x, y, loss=cross_entropy, **options):
        inputs, start = x if isinstance(x, tuple) else (x,), copy.deepcopy(module)
        expected = plain_fedavg(module, inputs, y, loss)
        run = train(module, x, y, **options)
        self.assertIs(run.model, module)
        torch.testing.assert_close(module.state_dict(), expected.state_dict(), rtol=1e-4, atol=1e-5)
        self.assertTrue(any((a - b).abs().max() > 1e-3
                            for a, b in zip(module.parameters(), start.parameters())))
        self.assertAlmostEqual(run.metrics[-1]["test"]["loss"],
                               loss(expected.eval()(*inputs), y).item(), places=4)
        return run


class AgreementTest(Case):
    def test_a_cnn(self):
        cnn = nn.Sequential(
            nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2),
            nn.Conv2d(4, 6, 3), nn.GroupNorm(2, 6), nn.ReLU(), nn.Flatten(), nn.Linear(24, 3))
        nn.init.zeros_(cnn[4].bias)
        x = torch.randn(ROWS, 2, 8, 8)
        run = self.assert_as_pytorch(cnn, x, self.y)
        self.assertEqual(run.predict(x), cnn.eval()(x).argmax(1).tolist())

    def test_a_transformer(self):
        model = Transformer()
        self.assert_as_pytorch(model, self.tokens, self.tokens.roll(-1, 1))
        self.assertIs(model.head.weight, model.tokens.weight)

    def test_what_is_frozen_and_what_is_not(self):
        def forward(self, x):
            with torch.no_grad():
                x = self.features(x)
            return self.head(self.norm(self.frozen(x))) * self.scale + self.mask

        model = Lambda(forward, features=nn.Linear(4, 4), frozen=nn.Linear(4, 4),
                       norm=nn.BatchNorm1d(4).eval(), head=nn.Linear(4, 3), unused=nn.Linear(1, 1),
                       scale=nn.Parameter(torch.tensor(2.0)), mask=nn.Parameter(torch.zeros(3)))
        model.frozen.weight.requires_grad = False
        self.assert_as_pytorch(model, self.x, self.y)

    def test_padding_a_recurrence_and_len(self):
        def forward(self, x):
            state = torch.zeros(2, len(x), 5), torch.ones(2, len(x), 5)
            return self.head(self.lstm(self.words(x), state)[0].reshape(len(x), -1))

        model = Lambda(forward, words=nn.Embedding(11, 4, padding_idx=3), head=nn.Linear(30, 3),
                       lstm=nn.LSTM(4, 5, 2, batch_first=True))
        self.assert_as_pytorch(model, self.tokens, self.y)

    def test_several_inputs_and_a_regression(self):
        model = Lambda(lambda self, x, ids: self.head(self.norm(x) + self.words(ids).mean(1)),
                       words=nn.Embedding(11, 4), head=nn.Linear(4, 2), norm=nn.RMSNorm(4))
        self.assert_as_pytorch(model, (self.x, self.tokens), torch.randn(ROWS, 2),
                               functional.mse_loss, model={"loss": "mean_squared_error"})

    def test_changes_in_place_and_a_layer_that_is_never_dropped(self):
        def forward(self, x):
            h = self.a(x)
            h[:, :2].mul_(3)
            h[:, 0] += h[:, 2]
            flat = h.view(-1, 3).relu_()
            return flat if torch.rand([]) < 0.0 else self.b(flat + h.new_tensor([1.0]))

        self.assert_as_pytorch(Lambda(forward, a=nn.Linear(4, 3), b=nn.Linear(3, 3)), self.x,
                               self.y)

    def test_batch_norm_without_statistics(self):
        model = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3, track_running_stats=False))
        self.assert_as_pytorch(model, self.x, self.y)


class BehaviourTest(Case):
    def test_dropout_is_on_in_training_alone(self):
        def attend(self, x):
            h = self.words(x)
            return functional.scaled_dot_product_attention(
                h, h, h, dropout_p=0.5 if self.training else 0.0)[:, 0]

        def recur(self, x):
            return self.lstm(self.words(x))[0][:, -1]

        for model in (Lambda(attend, words=nn.Embedding(11, 4)),
                      nn.Sequential(nn.Embedding(11, 4), nn.Dropout1d(), nn.Flatten()),
                      Lambda(recur, words=nn.Embedding(11, 4),
                             lstm=nn.LSTM(4, 5, 2, batch_first=True, dropout=0.5))):
            client = {"optimizer": {"name": "sgd", "learning_rate": 1e-9}, "batch_size": BATCH}
            line = train(model.eval(), self.tokens, self.y, client=client).metrics[0]
            self.assertFalse(model.training)
            expected = cross_entropy(model(self.tokens), self.y).item()
            self.assertAlmostEqual(line["test"]["loss"], expected, places=5)
            self.assertNotAlmostEqual(line["train"]["loss"], expected, places=5)

    def test_random_numbers_differ_from_row_to_row(self):
        def forward(self, x):
            rows = len(x)
            sides = torch.eye(2).expand(rows, 2, 2)[torch.arange(rows), torch.randint(2, (rows,))]
            return self.bias + torch.cat([sides, torch.rand(rows, 1) * x[:, :1]], 1)

        run = train(Lambda(forward, bias=nn.Parameter(torch.zeros(3))), self.x, self.y, rounds=0)
        self.assertAlmostEqual(sum(run.predict(torch.zeros(128, 4))) / 128, 0.5, delta=0.2)

    def test_a_run_resumes_into_a_fresh_module(self):
        whole = nn.Linear(4, 3)
        with tempfile.TemporaryDirectory() as out:
            train(copy.deepcopy(whole), self.x, self.y, rounds=1, out=out)
            files = {path: path.read_bytes() for path in Path(out).iterdir()}
            for options in {}, {"resume": True}:
                with self.assertRaises(sheaf.InvalidError):
                    train(nn.Sequential(nn.Linear(4, 3), nn.Tanh()), self.x, self.y, out=out,
                          **options)
            self.assertEqual({path: path.read_bytes() for path in Path(out).iterdir()}, files)
            resumed = train(nn.Linear(4, 3), self.x, self.y, out=out, resume=True).model
        train(whole, self.x, self.y)
        torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)

    def test_a_file_of_the_users_is_not_replaced_by_the_export(self):
        with tempfile.TemporaryDirectory() as out:
            Path(out, "module.onnx").write_bytes(b"mine")
            with self.assertRaisesRegex(sheaf.InvalidError, "module.onnx exists already"):
                train(nn.Linear(4, 3), self.x, self.y, out=out)
            self.assertEqual(Path(out, "module.onnx").read_bytes(), b"mine")
            train(nn.Linear(4, 3), self.x, self.y, out=out, overwrite=True)

    def test_evaluation_takes_its_own_branch(self):
        model = Lambda(lambda self, x: self.a(x) * (2 if self.training else 1), a=nn.Linear(4, 3))
        with tempfile.TemporaryDirectory() as out:
            self.assert_as_pytorch(model, self.x, self.y, out=out)
            found, = sheaf.load(Path(out, "model.onnx")).run([self.x]).values()
        torch.testing.assert_close(torch.tensor(found), model.eval()(self.x))

    def test_what_cannot_be_mapped_is_refused_by_name(self):
        class Reverse(torch.autograd.Function):
            forward = staticmethod(lambda context, x: x.clone())
            backward = staticmethod(lambda context, gradient: -gradient)

        def around(function, **parts):
            return Lambda(lambda self, x: function(self, self.a(x)), a=nn.Linear(4, 3), **parts)

        shared, tied = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)), Transformer()
        shared[1].weight.data, tied.tokens.padding_idx = shared[0].weight.data, 0
        for model, message in [
            (nn.Linear(4, 3).double(), "weight is torch.float64"), (nn.LazyLinear(3), "weight"),
            (nn.Linear(5, 3), r"examples of shape \(4,\): mat1"), (shared, "1.weight shares"),
            (around(lambda _, h: h + h.detach()), r"torch_cases.py:\d+: .*a.bias, a.weight"),
            (around(lambda _, h: h if h.sum() > 0 else -h), r"torch_cases.py:\d+: Python reads"),
            (around(lambda _, h: Reverse.apply(h)), "Reverse has a backward"),
            (around(lambda _, h: torch.stack(list(h))), "another size of batch"),
            (around(lambda _, h: h if torch.rand([]) < 0.999 else -h), "Python reads"),
            (around(lambda _, h: (h.register_hook(torch.neg), h)[1]), "a hook on a gradient"),
            (around(lambda self, h: h + h.new_tensor(self.a.bias)), "gradient of a.bias"),
            (around(lambda _, h: (h.view(-1).mul_(3), h)[1]), "the output: .* another view"),
            (around(lambda _, h: h[:, :] + h.mul_(3)), r"torch_cases.py:\d+: .* another view"),
            (around(lambda _, h: (h[:, None].mul_(3), h)[1]), "another view"),
            (around(lambda _, h: h.lgamma()), "lgamma"),
            (around(lambda self, h: h + self.n.add_(1), n=nn.Buffer(torch.zeros(3))), "changes n"),
            (around(lambda self, h: self.b(h), b=nn.BatchNorm1d(3, momentum=None)), "b: a mom"),
            (tied, "tokens.weight has a padding_idx"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(sheaf.InvalidError, message):
                train(model, self.tokens if model is tied else self.x, self.y)

    def test_the_manuals_examples_run(self):
        pages = "".join((ROOT / page).read_text() for page in ("README.md", "docs/python.md"))
        blocks = re.findall(r"```python\n(import [^\n]*(?:torch|jax).*?)```", pages, re.DOTALL)
        self.assertTrue(blocks)
        for block in blocks:
            exec(block, {})
