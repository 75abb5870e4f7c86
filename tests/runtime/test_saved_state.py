"""State that is saved, copied and cut back, against ONNX Runtime with the caches fed by hand."""

import copy
import pickle

import numpy as np
import pytest
from test_state import (
    CACHE,
    DECODERS,
    DEPTH,
    decoder,
    decoder_runs,
    history,
    lstm,
    normal,
)

import ingot
from released.models import with_branches
from support import assert_close, make_model, node, reference_session, session

F = np.float32
RECURRENT = "h=hn,c=cn"


def summing(**options):
    return session(history(), False, state="past=present", **options)


def add(compiled, *values, batch=2):
    """Appends rows of these values, and returns the sum of all that are held."""
    x = np.broadcast_to(np.array(values, F)[:, None], (batch, len(values), 4))
    return compiled.run(None, {"x": x})[0][-1, -1]


@pytest.mark.parametrize("kind", DECODERS)
def test_a_cache_goes_on_from_where_it_was_cut_saved_or_copied(kind):
    model = decoder(kind)
    (first, wrong), caches = decoder_runs(model, [5, 4], batch=1)
    (_, last), _ = decoder_runs(model, [3, 1], batch=1)
    peer = reference_session(model)
    presents = peer.run(None, first | caches)[1:]
    caches = {name: x[..., :3, :].copy() for name, x in zip(caches, presents, strict=True)}
    assert all(x.shape[-2:] == (3, DEPTH) for x in caches.values())
    wanted = peer.run(None, last | caches)[:1]

    compiled = session(model, state=CACHE)
    compiled.run(None, first)
    compiled.run(None, {k: v * np.nan if v.dtype == F else v for k, v in wrong.items()})
    assert compiled.state_length() == 9
    compiled.truncate_state(3)
    restored, copied = copy.copy(compiled), copy.copy(compiled)
    restored.restore_state(compiled.save_state())
    copied.copy_state_from(compiled)
    for each in (compiled, restored, copied):
        assert_close(each.run(None, last), wanted)
        assert each.state_length() == 4


@pytest.mark.parametrize("kind", ["Attention", "GroupQueryAttention", "windowed"])
@pytest.mark.parametrize("held", [1, 27])
def test_attention_gives_each_token_of_a_draft_the_bits_that_it_gets_alone(kind, held):
    model = decoder(kind)
    (prompt, *singles), _ = decoder_runs(model, [held] + [1] * 12, batch=1)
    compiled = session(model, state=CACHE)
    compiled.run(None, prompt)
    alone = np.concatenate([compiled.run(None, feeds)[0] for feeds in singles], axis=1)
    for count in range(2, 13):
        compiled.truncate_state(held)
        rows = {x: np.concatenate([feeds[x] for feeds in singles[:count]], axis=1) for x in "qkv"}
        assert np.array_equal(compiled.run(None, singles[count - 1] | rows)[0], alone[:, :count])


def test_a_recurrent_state_is_restored_between_steady_runs_and_in_an_unpickled_session():
    model = lstm()
    peer, compiled = reference_session(model), session(model, state=RECURRENT)
    xs, zeros = normal(2, 1, 3, 4), np.zeros((1, 3, 8), F)
    _, h, c = peer.run(None, {"x": xs[0], "h": zeros, "c": zeros})
    wanted = peer.run(None, {"x": xs[1], "h": h, "c": c})[:1]

    compiled.run(None, {"x": xs[0]})
    saved = compiled.save_state()
    for each in (compiled, pickle.loads(pickle.dumps(compiled))):
        step = each.bind({"x": xs[1]})
        for kind in (bytes, bytearray, lambda x: memoryview(b"." + x)[1:]):
            step()
            each.restore_state(kind(saved))
            assert_close(step(), wanted)


def test_a_state_replaces_one_of_another_batch_and_length():
    small, large, fresh = summing(), summing(), summing()
    add(small, 1, 2, batch=1)
    add(large, 10, 20, 30, batch=5)
    saved = small.save_state()
    small.copy_state_from(large)
    large.restore_state(saved)
    large.copy_state_from(large)
    assert (add(small, 4, batch=5), add(large, 4, batch=1)) == (64, 7)

    small.copy_state_from(fresh)
    large.restore_state(fresh.save_state())
    assert small.state_length() == large.state_length() == 0
    assert add(small, 8, batch=3) == add(large, 8, batch=3) == 8


def test_only_what_is_held_is_saved():
    compiled = summing(state_capacity=2**20)
    add(compiled, 1, 2, 3)
    longer = compiled.save_state()
    compiled.truncate_state(1)
    assert len(longer) < 200
    assert len(longer) - len(compiled.save_state()) == 2 * 2 * 4 * 4


def test_outputs_take_the_shape_that_follows_from_the_new_state():
    compiled = summing(outputs=["present"])
    step = compiled.bind({"x": np.ones((1, 1, 4), F)})
    step()
    saved = compiled.save_state()
    assert [step()[0].shape[1] for _ in range(3)] == [2, 3, 4]
    compiled.truncate_state(0)
    assert step()[0].shape[1] == 1
    compiled.restore_state(saved)
    assert step()[0].shape[1] == 2


def test_a_cut_frees_capacity_and_cannot_lengthen():
    compiled = summing(state_capacity=4)
    compiled.truncate_state(0)
    assert add(compiled, 1, 2, 4, 8) == 15
    compiled.truncate_state(np.int64(2))
    for length in (3, -1):
        with pytest.raises(ingot.ArgumentError, match=f"back to {length} positions: it holds 2"):
            compiled.truncate_state(length)
    with pytest.raises(TypeError):
        compiled.truncate_state(1.5)
    assert add(compiled, 16, 32) == 51


def test_a_cut_is_refused_where_a_recurrent_state_would_not_follow():
    inputs = {"total": (F, ["batch", 4])}
    model = history(node("Add", "total y", "next"), node("Neg", "next", "z"), inputs=inputs)
    compiled = session(model, False, state="past=present,total=next")
    add(compiled, 1, 2)
    compiled.truncate_state(2)
    with pytest.raises(ingot.ArgumentError, match=r"'total' does not grow.* replaced at 2"):
        compiled.truncate_state(1)
    assert add(compiled, 4) == 7


def test_a_cut_keeps_a_state_that_later_runs_left_alone():
    """As the cache of an encoder's output is. What may be cut survives saving."""
    first = session(with_branches(), False, state="past=present,kept=new_kept")
    xs = normal(5, 1, 7)
    for i, x in enumerate(xs[:4]):
        first.run(None, {"x": x, "goes_on": np.array(i > 0)})
    restored, copied = copy.copy(first), copy.copy(first)
    restored.restore_state(first.save_state())
    copied.copy_state_from(first)
    for each in (first, restored, copied):
        with pytest.raises(ingot.ArgumentError, match=r"'kept' does not grow.* replaced at 1"):
            each.truncate_state(0)
        each.truncate_state(2)
        wanted = np.concatenate([-xs[0], xs[1], xs[4]]) + abs(xs[0])
        assert_close(each.run(None, {"x": xs[4], "goes_on": np.array(True)}), [wanted])
        assert_close(each.run(None, {"x": xs[4], "goes_on": np.array(False)}), [-xs[4]])


def test_only_states_that_grow_together_have_a_length():
    with pytest.raises(ingot.ArgumentError, match="no state that grows in place"):
        session(lstm(), False, state=RECURRENT).truncate_state(0)
    nodes = [node("Concat", "a x", "an", axis=0), node("Concat", "b x x", "bn", axis=0)]
    inputs = {"x": (F, [1]), "a": (F, ["n"]), "b": (F, ["m"])}
    model = make_model([*nodes, node("Neg", "x", "y")], inputs, "y an bn")
    compiled = session(model, False, state="a=an,b=bn")
    compiled.run(None, {"x": normal(1)})
    with pytest.raises(ingot.ArgumentError, match="'a' holds 1 positions, and 'b' holds 2"):
        compiled.truncate_state(1)


def test_a_model_without_state_says_so():
    plain = session(history(), False)
    for call in (plain.save_state, lambda: summing().copy_state_from(plain)):
        with pytest.raises(ingot.ArgumentError, match="has no state; compile it with"):
            call()


def test_a_state_restores_only_into_the_model_that_made_it():
    """These two differ in nothing but their weights."""
    ours, other = (session(lstm(), False, state=RECURRENT) for _ in range(2))
    for each in (ours, other):
        each.run(None, {"x": normal(1, 1, 4)})
    before = ours.save_state()
    with pytest.raises(ingot.ArgumentError, match="saved from another model"):
        ours.restore_state(other.save_state())
    with pytest.raises(ingot.ArgumentError, match="from another model"):
        ours.copy_state_from(other)
    assert ours.save_state() == before


def test_damage_of_any_byte_and_any_cut_are_refused_and_change_nothing():
    compiled = summing()
    add(compiled, 1, 2)
    saved = compiled.save_state()
    add(compiled, 4)
    cases = [(b"", "is empty"), (saved + b"\n", "too long"), (b"hello", "not a saved state")]
    cases += [(saved[:end], "cut short") for end in range(1, len(saved))]
    for place in range(len(saved)):
        damaged = bytearray(saved)
        damaged[place] ^= 1 << place % 8
        cause = "not a saved state" if place < 8 else "cut short|too long"
        cases.append((damaged, cause if place < 8 or 16 <= place < 24 else "is damaged"))
    for data, cause in cases:
        with pytest.raises(ingot.ArgumentError, match=f"cannot restore the state: .*({cause})"):
            compiled.restore_state(data)
    with pytest.raises(TypeError, match="bytes-like"):
        compiled.restore_state("state.bin")
    assert add(compiled, 8) == 15
