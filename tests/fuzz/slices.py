"""Cuts a large TensorFlow computation into small ones, each with one of its results."""


def take_varint(data, at):
    number = shift = 0
    while True:
        number |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return number, at


def fields(data, wanted):
    """The contents of each field with this number, in a message of delimited fields and varints."""
    found, at = [], 0
    while at < len(data):
        key, at = take_varint(data, at)
        size, at = take_varint(data, at)
        if key & 7 == 2:
            found += [data[at:at + size]] * (key >> 3 == wanted)
            at += size
    return found


def inside(data, *path):
    """Every message at the end of a path of field numbers."""
    found = [data]
    for number in path:
        found = [inner for outer in found for inner in fields(outer, number)]
    return found


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def wrap(number, *contents):
    return b"".join(varint(number << 3 | 2) + varint(len(item)) + item for item in contents)


def integer(number, *values):
    return b"".join(varint(number << 3) + varint(value) for value in values)


def reached(start, neighbours):
    found, waiting = set(), list(start)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += neighbours(name)
    return sorted(found)


def node_of(tensor):
    return tensor.lstrip(b"^").partition(b":")[0]


def bound_nodes(binding):
    return ([node_of(name) for name in inside(binding, 2, 1) + inside(binding, 3, 2)]
            + [name for inner in inside(binding, 1, 1) for name in bound_nodes(inner)])


def results(type_, binding):
    """Pairs of a type and a binding, for whatever is not a struct."""
    pairs = zip(inside(type_, 2, 1, 2), inside(binding, 1, 1))
    return [leaf for pair in pairs for leaf in results(*pair)] or [(type_, binding)]


def slices(computation):
    for graph in inside(computation, 2, 1, 2):
        nodes = {fields(node, 1)[0]: node for node in fields(graph, 1)}
        functions = {inside(function, 1, 1)[0]: function for function in inside(graph, 2, 1)}
        parameter = inside(computation, 2, 2)
        for type_, result in results(*inside(computation, 1, 1, 2), *inside(computation, 2, 3)):
            start = [name for binding in (result, *parameter) for name in bound_nodes(binding)]
            kept = wrap(1, *map(nodes.get, reached(
                start, lambda name: map(node_of, fields(nodes[name], 3)))))
            used = reached([name for name in functions if name in kept],
                           lambda user: [name for name in functions if name in functions[user]])
            small = kept + wrap(2, wrap(1, *map(functions.get, used)))
            signature = wrap(1, *inside(computation, 1, 1, 1)) + wrap(2, type_)
            yield wrap(1, wrap(1, signature)) + wrap(
                2, wrap(1, wrap(2, small)) + wrap(2, *parameter) + wrap(3, result))
