"""A session compiles again for a new structure, and never for a new length or value of data."""

import numpy as np
import onnx
import pytest

from support import assert_close, reference, session

F32 = np.float32
ROWS = [[0, 1, 0], [1, 1, 0, 1], [2], [3, 0, 2, 2, 1, 0, 1]]

# Nodes that make y from the vector x.
BODIES = {
    "an output's rank": "found = NonZero(x) y = Squeeze(found)",
    "a rank that is used": "found = NonZero(x) at = Squeeze(found) y = Gather(x, at)",
    "a rank from a length": "y = Squeeze(x)",
    "sizes": "y = ConstantOfShape(first)",
    "a count": "y, places = TopK(x, first_bit)",
    "an axis": "square = Expand(x, twice) y = ReduceSum(square, first_bit)",
    "pads": "both = Concat<axis = 0>(first, first) y = Pad(x, both)",
    "a sequence's length": "all = SplitToSequence(x) y = ConcatFromSequence<axis = 0>(all)",
    "a loop's length": """n = Squeeze(first) y = Loop(n, "", x) <body = b (int64 i, bool go,
        float[] v) => (bool more, float[] w) { more = Identity(go) w = Concat<axis = 0>(v, v) }>""",
    "a loop's ranks": """n = Squeeze(first) y = Loop(n, "", x) <body = b (int64 i, bool go,
        float[] v) => (bool more, float[] w) { more = Identity(go) w = Unsqueeze(v, zero) }>""",
}


def model_of(body, more_inputs=""):
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 20]>
    g (float[N] x{more_inputs}) => (float[] y) <int64[1] zero = {{0}}, int64[1] one = {{1}}> {{
        head = Gather(x, zero) first = Cast<to = 7>(head) first_bit = Min(first, one)
        length = Shape(x) twice = Concat<axis = 0>(length, length)
        {body}
    }}""")
    model.graph.output[0].ClearField("type")
    return model


def compiles_again(model, all_feeds, folder):
    """Every compilation dumps its graphs."""
    opened = session(model, False, dump_ir=folder / "ir")
    opened.run(None, all_feeds[0])
    (folder / "ir").rename(folder / "first")
    for feeds in all_feeds:
        assert_close(opened.run(None, feeds), reference(model, feeds))
    return (folder / "ir").exists()


@pytest.mark.parametrize("decided", BODIES)
def test_no_run_compiles_for_a_new_length_or_new_data(decided, tmp_path):
    assert not compiles_again(model_of(BODIES[decided]), [{"x": F32(x)} for x in ROWS], tmp_path)


def test_a_run_compiles_for_axes_that_are_fed(tmp_path):
    model = model_of("y = Unsqueeze(x, axes)", ", int64[1] axes")
    all_feeds = [{"x": F32(ROWS[0]), "axes": np.array([axis])} for axis in (0, 1)]
    assert compiles_again(model, all_feeds, tmp_path)
