"""For random graphs: loops that edit what they carry, and ranks and axes that vary."""

from dataclasses import replace

from onnx import TensorProto, helper

from .graph_builder import BOOL, F32, I64, ONE, edited, is_fixed, product, require

END = 2**62


def tensor_port(name, element_type=TensorProto.FLOAT, shape=None):
    return helper.make_tensor_value_info(name, element_type, shape)


def subgraph(g, inputs, build):
    """`build` adds the nodes, and returns the names of the outputs."""
    outer, g.nodes = g.nodes, []
    try:
        outputs = [g.raw("Identity", name) for name in build()]
        untyped = [helper.make_empty_tensor_value_info(name) for name in outputs]
        return helper.make_graph(g.nodes, g.name(), inputs, untyped)
    finally:
        g.nodes = outer


def with_outputs(g, count):
    """Gives the last node this many."""
    g.nodes[-1].output.extend(g.name() for _ in range(count - 1))
    return list(g.nodes[-1].output)


def add_loop(g, trips, carried, step, ports=None):
    """`step` takes the counter and the carried names, and gives the next ones and any to stack."""
    counter, going, *names = (g.name() for _ in range(2 + len(carried)))
    inputs = [tensor_port(counter, TensorProto.INT64, []), tensor_port(going, TensorProto.BOOL, [])]
    inputs += [port(n) for port, n in zip(ports or [tensor_port] * len(names), names, strict=True)]
    body = subgraph(g, inputs, lambda: [going, *step(counter, *names)])
    g.raw("Loop", trips, g.constant(True, BOOL), *carried, body=body)
    return with_outputs(g, len(body.output) - 1)


def add_if(g, condition, then, otherwise):
    branches = {"then_branch": subgraph(g, [], then), "else_branch": subgraph(g, [], otherwise)}
    g.raw("If", condition, **branches)
    return with_outputs(g, len(branches["then_branch"].output))


def trip_count(g, least=0):
    most = g.pick(2, 3)
    return g.constant(most) if g.chance(0.3) else g.input(I64, [], low=least, high=most)


def modulo(g, x, divisor):
    return g.raw("Mod", x, divisor, fmod=1)


def as_list(g, scalar):
    return g.raw("Unsqueeze", scalar, g.constant([0]))


class Rows:
    """A tensor that is edited along its first axis. No container here is ever empty."""

    port = staticmethod(tensor_port)

    def __init__(self, g, x):
        self.g, self.x, self.axis = g, x, 0

    def start(self):
        return self.x.name

    def position(self, value, counter):
        g = self.g
        length = g.raw("Gather", g.raw("Shape", value), g.constant(0))
        return g.pick(g.constant(0), g.constant(-1), modulo(g, counter, length))

    def read(self, value, counter):
        return self.g.raw("Gather", value, as_list(self.g, self.position(value, counter)))

    def changed(self, value, counter):
        """A part to put in: new, or just as it lies there."""
        g, part = self.g, self.read(value, counter)
        if g.chance(0.3):
            return part
        return modulo(g, g.raw("Add", part, g.constant(3, F32)), g.constant(7, F32))

    def edit(self, value, counter):
        g, part = self.g, self.changed(value, counter)
        at = as_list(g, self.position(value, counter))
        way = g.pick("write", "write", "append", "replace the last", "insert")
        if way == "write":
            return g.raw("ScatterND", value, as_list(g, at), part, reduction=g.pick("none", "max"))
        if way == "append":
            return g.raw("Concat", value, part, axis=0)
        head = g.raw("Slice", value, g.constant([0]), at if way == "insert" else g.constant([-1]))
        tail = [g.raw("Slice", value, at, g.constant([END]))] if way == "insert" else []
        return g.raw("Concat", head, part, *tail, axis=0)

    def joined(self, value):
        return value


class Sequence(Rows):
    """The parts of a tensor along one axis."""

    @staticmethod
    def port(name):
        return helper.make_tensor_sequence_value_info(name, TensorProto.FLOAT, None)

    def __init__(self, g, x):
        self.g, self.x, self.axis = g, x, g.axis(x)

    def start(self):
        g, way = self.g, self.g.pick("whole", "even", "listed")
        if way == "whole":
            return g.raw("SequenceConstruct", self.x, g.raw("Neg", self.x))
        split = g.constant(g.pick(1, 2))
        if way == "listed":
            ones = g.raw("Expand", g.constant(1), g.size_of(self.x.shape[self.axis]))
            split = g.raw("Concat", ones, g.constant([0]), axis=0)
        return g.raw("SplitToSequence", self.x, split, axis=self.axis)

    def position(self, value, counter):
        g = self.g
        within = modulo(g, counter, g.raw("SequenceLength", value))
        return g.pick(g.constant(0), g.constant(-1), within)

    def read(self, value, counter):
        return self.g.raw("SequenceAt", value, self.position(value, counter))

    def edit(self, value, counter):
        g, part = self.g, self.changed(value, counter)
        at = [self.position(value, counter)] if g.chance(0.4) else []
        value = g.raw("SequenceInsert", value, part, *at)
        if g.chance(0.3):
            value = g.raw("SequenceErase", value, self.position(value, counter))
        return value

    def joined(self, value):
        return self.g.raw("ConcatFromSequence", value, axis=self.axis)


def add_edits(g, container, counter, value, checksum, depth=0):
    """Edits the value, perhaps in an If or a Loop, and sums up reads from before and after."""

    def nested(counter, value, checksum):
        return add_edits(g, container, counter, value, checksum, depth + 1)

    for _ in range(g.pick(1, 1, 2)):
        old, early = (value, checksum), g.raw("Neg", container.read(value, counter))
        way = g.pick("plain", "plain", "if", "loop") if depth < 2 else "plain"
        if way == "plain":
            value = container.edit(value, counter)
        elif way == "loop":
            value, checksum = add_loop(g, counter, old, nested, [container.port, tensor_port])
        else:
            odd = g.raw("Cast", modulo(g, counter, g.constant(2)), to=TensorProto.BOOL)
            branches = [lambda old=old: nested(counter, *old), lambda old=old: old]
            value, checksum = add_if(g, odd, branches[0], g.pick(*branches))
        for seen in (early, container.read(old[0], counter), container.read(value, counter)):
            if g.chance(0.4):
                total = g.raw("Add", checksum, g.raw("ReduceSum", seen, keepdims=0))
                checksum = modulo(g, total, g.constant(11, F32))
    return value, checksum


def edit_in_a_loop(g, x):
    require(x.dtype == F32 and x.exact and x.bound <= 20 and x.rank > 0)
    require(min(product(x.shape)) > 0 and max(product(x.shape)) <= 2000)
    container = g.pick(Rows, Sequence)(g, x)
    value, checksum = add_loop(
        g,
        trip_count(g),
        [container.start(), g.constant(0, F32)],
        lambda *names: add_edits(g, container, *names),
        [container.port, tensor_port],
    )
    # The length is hard to foresee, so the axis is summed up, in a way that shows its order.
    running = g.raw("CumSum", container.joined(value), g.constant(container.axis))
    running = modulo(g, running, g.constant(13, F32))
    total = g.raw("Add", g.raw("ReduceSum", running, g.constant([container.axis])), checksum)
    shape = edited(x.shape, container.axis, ONE)
    return g.node("Mod", [total, g.constant(13, F32)], x, {"fmod": 1}, shape=shape, bound=13)


def squeeze(g, name, shape):
    """All axes of length 1, or the last if it has that length, as PyTorch exports it."""
    if is_fixed(shape[-1]) or g.chance(0.3):
        return g.raw("Squeeze", name)
    last = g.constant([-1])
    is_unit = g.raw("Equal", g.raw("Gather", g.raw("Shape", name), last), g.constant([1]))
    return add_if(g, is_unit, lambda: [g.raw("Squeeze", name, last)], lambda: [name])[0]


def squeeze_and_restore(g, x):
    """The result has the tensor's shape again, and shows the rank that it had on the way."""
    require(x.dtype == F32 and x.exact and x.rank > 0 and min(product(x.shape)) > 0)
    require(sum(not is_fixed(size) for size in x.shape) <= 2)
    way = g.pick("directly", "stacked", "carried", "listed")
    if way == "stacked":
        (y,) = add_loop(g, trip_count(g, 1), [], lambda i: [squeeze(g, g.raw("Neg", x), x.shape)])
        y = g.raw("Gather", y, g.constant(-1))
    elif way == "carried":
        first = g.raw("Identity", x)
        (y,) = add_loop(g, trip_count(g), [first], lambda i, y: [g.raw("Squeeze", g.raw("Neg", y))])
    elif way == "listed":
        both = g.raw("SequenceConstruct", x, squeeze(g, g.raw("Neg", x), x.shape))
        y = g.raw("SequenceAt", both, g.input(I64, [], low=-2, high=1))
    else:
        y = squeeze(g, x.name, x.shape)
    rank = g.raw("Cast", g.raw("Size", g.raw("Shape", y)), to=TensorProto.FLOAT)
    return g.node("Reshape", [g.raw("Add", y, rank), g.raw("Shape", x)], x, bound=x.bound + x.rank)


def counted_axes(g, x):
    """A loop that works along one axis after another."""
    require(x.dtype == F32 and x.exact and x.rank > 0 and min(product(x.shape)) > 0)

    def step(counter, y):
        axis = modulo(g, counter, g.constant(x.rank))
        if g.chance(0.5):
            return [g.raw("Sub", g.raw("ReduceMax", y, as_list(g, axis)), y)]
        backwards = [g.constant([-1]), g.constant([-END]), as_list(g, axis), g.constant([-1])]
        return [g.raw("Slice", y, *backwards)]

    (y,) = add_loop(g, trip_count(g), [x.name], step)
    return g.node("Identity", [y], x, bound=2 * x.bound)


def squeezed_output(g, x):
    return replace(x, name=g.raw("Squeeze", x), squeezed=True)
