"""Random well-typed programs, each with a Python function that computes its result.

A term is its text and a function from the values of the names in scope to its own value. Numbers
are kept small, so that no sum overflows and no rounding error grows; only integers are compared.
"""

import random
from collections import namedtuple
from functools import reduce

import numpy as np

Term = namedtuple("Term", "text value")
Struct = namedtuple("Struct", "names fields")
Wrapped = namedtuple("Wrapped", "pattern member")

INTEGER, REAL, VECTOR = "int32", "float64", "float64[3]"
SEQUENCE, CLIENTS, SERVER = "{}*", "{{{}}}@CLIENTS", "{}@SERVER"

# Few, so that they often hide one another, and built-ins that no program here calls.
NAMES = ["a", "b", "x", "t", "t_2", "f", "type", "data", "size", "mean"]
FIELDS = ["a", "b", "in", "size", '"dense/kernel"']


def labelled(names, texts):
    return ", ".join(f"{name}={text}" if name else text for name, text in zip(names, texts))


def spell(kind):
    if isinstance(kind, Struct):
        return f"<{labelled(kind.names, map(spell, kind.fields))}>"
    return kind.pattern.format(spell(kind.member)) if isinstance(kind, Wrapped) else kind


def leafwise(kind, function, *values):
    if isinstance(kind, Struct):
        return [leafwise(field, function, *parts) for field, *parts in zip(kind.fields, *values)]
    return function(kind, *values)


def total(kind, values):
    zeros = {INTEGER: 0, REAL: 0.0, VECTOR: np.zeros(3)}
    return leafwise(kind, lambda leaf, *parts: sum(parts, zeros[leaf]), *values)


def to_json(kind, value):
    if isinstance(kind, Struct):
        fields = [to_json(field, part) for field, part in zip(kind.fields, value)]
        return dict(zip((name.strip('"') for name in kind.names), fields)) \
            if all(kind.names) else fields
    if isinstance(kind, Wrapped):
        return to_json(kind.member, value) if kind.pattern == SERVER \
            else [to_json(kind.member, member) for member in value]
    return int(value) if kind == INTEGER else np.asarray(value, float).tolist()


def combine(pattern, function, *terms):
    return Term(pattern.format(*(term.text for term in terms)),
                lambda names: function(*(term.value(names) for term in terms)))


def unplaced(scope):
    return {name: kind for name, kind in scope.items()
            if not isinstance(kind, Wrapped) or kind.pattern == SEQUENCE}


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.clients = self.random.choice([1, 2, 7, 40, 300])

    def plain_type(self, depth=2):
        if not depth or self.random.random() < 0.6:
            return self.random.choice([INTEGER, REAL, VECTOR])
        count = self.random.randint(1, 3)
        names = self.random.sample(FIELDS, count) if self.random.random() < 0.6 else [""] * count
        return Struct(tuple(names), tuple(self.plain_type(depth - 1) for _ in names))

    def value(self, kind):
        if isinstance(kind, Struct):
            return [self.value(field) for field in kind.fields]
        if isinstance(kind, Wrapped) and kind.pattern == SERVER:
            return self.value(kind.member)
        if isinstance(kind, Wrapped):
            count = self.clients if kind.pattern == CLIENTS else self.random.randint(0, 4)
            return [self.value(kind.member) for _ in range(count)]
        if kind == VECTOR:
            return np.array([self.value(REAL) for _ in range(3)])
        return self.random.randint(-9, 9) if kind == INTEGER else self.random.uniform(-2, 2)

    def term(self, kind, scope, depth):
        known = [name for name in scope if scope[name] == kind]
        if known and (depth <= 0 or self.random.random() < 0.2):
            name = self.random.choice(known)
            return Term(name, lambda names: names[name])
        if isinstance(kind, Wrapped):
            rules = {SEQUENCE: [self.listed, self.mapped, self.filtered, self.repeated],
                     CLIENTS: [self.broadcast, self.mapped, self.mapped, self.zipped],
                     SERVER: [self.placed, self.mapped, self.summed, self.aggregated,
                              self.averaged]}[kind.pattern] + [self.bound]
        else:
            rules = [self.constant, self.arithmetic, self.arithmetic, self.selected, self.bound,
                     self.called, self.closure, self.chosen, self.reduced, self.iterated]
        return (rules[0] if depth <= 0 else self.random.choice(rules))(kind, scope, depth - 1)

    def function(self, parameters, result, scope, depth):
        """Its value is a Python function of as many arguments."""
        own = self.random.sample(NAMES, len(parameters))
        body = self.term(result, {**scope, **dict(zip(own, parameters))}, depth)
        listed = ", ".join(f"{name}: {spell(kind)}" for name, kind in zip(own, parameters))
        return Term(f"({listed} -> {body.text})",
                    lambda names: lambda *given: body.value({**names, **dict(zip(own, given))}))

    def struct(self, kind, fields):
        return Term(f"<{labelled(kind.names, (field.text for field in fields))}>",
                    lambda names: [field.value(names) for field in fields])

    def constant(self, kind, scope, depth):
        if isinstance(kind, Struct):
            return self.struct(kind, [self.term(field, scope, depth) for field in kind.fields])
        value = self.value(kind)
        text = str(value) if kind == INTEGER else f"const({kind}, {to_json(kind, value)})"
        return Term(f"({text})", lambda names: value)

    def arithmetic(self, kind, scope, depth):
        a, b = self.term(kind, scope, depth), self.term(kind, scope, depth)
        if kind == INTEGER:
            return combine("remainder({} * 3 - {}, 17)", lambda x, y: (x * 3 - y) % 17, a, b)
        if isinstance(kind, Struct):
            return combine("maximum(-{}, {} - 1)", lambda *pair: leafwise(
                kind, lambda _, x, y: np.maximum(-x, y - 1), *pair), a, b)
        return combine("(tanh({}) / (2 + sin({})) - -0.5)",
                       lambda x, y: np.tanh(x) / (2 + np.sin(y)) + 0.5, a, b)

    def selected(self, kind, scope, depth):
        source = self.term(Struct(("a", "let"), (INTEGER, kind)), scope, depth)
        return combine(self.random.choice(["{}.let", "{}[1]"]), lambda pair: pair[1], source)

    def bound(self, kind, scope, depth):
        name, own = self.random.choice(NAMES), self.plain_type()
        if isinstance(kind, Wrapped):
            own = Wrapped(kind.pattern, own)
        value, body = self.term(own, scope, depth), self.term(kind, {**scope, name: own}, depth)
        return Term(f"(let {name} = {value.text} in {body.text})",
                    lambda names: body.value({**names, name: value.value(names)}))

    def called(self, kind, scope, depth):
        kinds = [self.plain_type() for _ in range(self.random.randint(0, 3))]
        return combine("{}(" + ", ".join(["{}"] * len(kinds)) + ")", lambda f, *given: f(*given),
                       self.function(kinds, kind, scope, depth),
                       *(self.term(own, scope, depth) for own in kinds))

    def closure(self, kind, scope, depth):
        twice = "(g: (T -> T) -> (y: T -> g(g(y))))".replace("T", spell(kind))
        return combine(twice + "({})({})", lambda f, x: f(f(x)),
                       self.function([kind], kind, scope, depth), self.term(kind, scope, depth))

    def chosen(self, kind, scope, depth):
        return combine("cond(less({}, 3), {}, {})", lambda n, f, g: f() if n < 3 else g(),
                       self.term(INTEGER, scope, depth),
                       *(self.function([], kind, unplaced(scope), depth) for _ in range(2)))

    def reduced(self, kind, scope, depth):
        element = self.plain_type()
        return combine("sequence_reduce({}, {}, {})", lambda s, zero, f: reduce(f, s, zero),
                       self.term(Wrapped(SEQUENCE, element), scope, depth),
                       self.term(kind, scope, depth),
                       self.function([kind, element], kind, unplaced(scope), depth))

    def iterated(self, kind, scope, depth):
        return combine("iterate(remainder({}, 4), {}, {})",
                       lambda n, state, f: reduce(f, range(n % 4), state),
                       self.term(INTEGER, scope, depth), self.term(kind, scope, depth),
                       self.function([kind, INTEGER], kind, unplaced(scope), depth))

    def listed(self, kind, scope, depth):
        return combine("sequence_map({}, sequence_range(remainder({}, 5)))",
                       lambda f, n: [f(i) for i in range(n % 5)],
                       self.function([INTEGER], kind.member, unplaced(scope), depth),
                       self.term(INTEGER, scope, depth))

    def filtered(self, kind, scope, depth):
        pattern = f"sequence_filter((item: {spell(kind.member)} -> less({{}}(item), 3)), {{}})"
        return combine(pattern, lambda f, s: [element for element in s if f(element) < 3],
                       self.function([kind.member], INTEGER, unplaced(scope), depth),
                       self.term(kind, scope, depth))

    def repeated(self, kind, scope, depth):
        return combine("sequence_take(sequence_repeat({}, 2), 5)", lambda s: (s * 2)[:5],
                       self.term(kind, scope, depth))

    def mapped(self, kind, scope, depth):
        sources = [own.member for own in scope.values()
                   if isinstance(own, Wrapped) and own.pattern == kind.pattern]
        member = self.random.choice(sources or [self.plain_type()])
        name = "sequence_map" if kind.pattern == SEQUENCE else "federated_map"
        return combine(name + "({}, {})",
                       lambda f, x: f(x) if kind.pattern == SERVER else [f(one) for one in x],
                       self.function([member], kind.member, unplaced(scope), depth + 1),
                       self.term(Wrapped(kind.pattern, member), scope, depth))

    def broadcast(self, kind, scope, depth):
        return combine("federated_zip(<federated_broadcast({})>)[0]", lambda x: [x] * self.clients,
                       self.term(Wrapped(SERVER, kind.member), scope, depth))

    def zipped(self, kind, scope, depth):
        pair = [self.plain_type(), self.plain_type()]
        return combine("federated_map({}, federated_zip(<{}, {}>))", lambda f, *xs: [*map(f, *xs)],
                       self.function(pair, kind.member, unplaced(scope), depth + 1),
                       *(self.term(Wrapped(CLIENTS, own), scope, depth) for own in pair))

    def placed(self, kind, scope, depth):
        return combine("federated_value_at_server({})", lambda x: x,
                       self.term(kind.member, unplaced(scope), depth))

    def summed(self, kind, scope, depth):
        own = spell(kind.member)
        return combine(
            f"federated_map((s: {own} -> minimum(abs(s), 99)), federated_sum({{}}))",
            lambda x: leafwise(kind.member, lambda _, s: np.minimum(abs(s), 99),
                               total(kind.member, x)),
            self.term(Wrapped(CLIENTS, kind.member), scope, depth + 1))

    def aggregated(self, kind, scope, depth):
        larger = "(p: int32, q: int32 -> maximum(p, abs(q)))"
        return combine(f"federated_aggregate({{}}, 0, {larger}, {larger}, {{}})",
                       lambda x, report: report(max(map(abs, x))),
                       self.term(Wrapped(CLIENTS, INTEGER), scope, depth + 1),
                       self.function([INTEGER], kind.member, unplaced(scope), depth))

    def averaged(self, kind, scope, depth):
        weights = "federated_map((n: int32 -> abs(n) + 1), {})"
        return combine(f"federated_map({{}}, federated_mean({{}}, {weights}))",
                       lambda f, x, w: f(np.average(x, 0, np.abs(w) + 1)),
                       self.function([VECTOR], kind.member, unplaced(scope), depth),
                       self.term(Wrapped(CLIENTS, VECTOR), scope, depth + 1),
                       self.term(Wrapped(CLIENTS, INTEGER), scope, depth))


def random_program(seed):
    """The text of a program, and an argument and its result as JSON values."""
    generator = Generator(seed)
    kinds = [Wrapped(CLIENTS, INTEGER), Wrapped(CLIENTS, VECTOR),
             Wrapped(CLIENTS, Wrapped(SEQUENCE, generator.plain_type())),
             Wrapped(SERVER, generator.plain_type()), generator.plain_type()]
    result = Wrapped(generator.random.choice([CLIENTS, SERVER, SERVER]), generator.plain_type())
    program = generator.function(kinds, result, {}, 3)
    arguments = [generator.value(kind) for kind in kinds]
    return (program.text, [to_json(*pair) for pair in zip(kinds, arguments)],
            to_json(result, program.value({})(*arguments)))
