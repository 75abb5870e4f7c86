import numpy as np

from bench.operators.inputs import Input, boolean, f16, f32, i8, i32, i64, u8
from bench.operators.probe import Probe, graph, single

TOKENS, TOKEN, CACHE = f32(1, 128, 512), f32(1, 1, 512), f32(1, 8, 512, 64)
ANGLES = [f32(512, 32).constant()] * 2
POSITIONS = i64(1, 128).within(0, 512)


def exactly(number: int, *shape: int) -> Input:
    return i32(*shape).within(number, number + 1)


def grouped(tokens: int, past: int, heads: int = 8, depth: int = 64, **attrs: int) -> Probe:
    qkv = (f32(1, tokens, depth * count).open(1) for count in (heads, 2, 2))
    cache = f32(1, 2, past, depth).open(2) if past else None
    lengths = exactly(past + tokens - 1, 1), exactly(past + tokens)
    attrs |= {"num_heads": heads, "kv_num_heads": 2}
    return single("ms.GroupQueryAttention", *qkv, cache, cache, *lengths, results=3, **attrs)


PROBES = [
    *(
        single("Attention", x, x, x, opset=23)
        for x in (f32(1, 8, 197, 64), f16(1, 8, 197, 64), f32(256, 4, 8, 16), f32(1, 1, 512, 256))
    ),
    single("Attention", CACHE, CACHE, CACHE, opset=23, is_causal=1),
    single("Attention", *[f32(1, 8, 128, 64)] * 3, boolean(128, 128), opset=23),
    single("Attention", f32(1, 8, 1, 64), CACHE.open(2), CACHE.open(2), opset=23),
    single("ms.Attention", TOKENS, f32(512, 1536).weights(512), f32(1536).constant(), num_heads=8),
    single(
        "ms.QAttention",
        *(u8(1, 128, 512), i8(512, 1536).constant(), f32(1536).constant(), 0.01, 0.001),
        *(None, np.uint8(128)),
        num_heads=8,
    ),
    single("ms.MultiHeadAttention", TOKENS, TOKENS, TOKENS, num_heads=8),
    single(
        "ms.MultiHeadAttention", *[TOKEN] * 3, *[None] * 3, CACHE, CACHE, results=3, num_heads=8
    ),
    single("ms.DecoderMaskedMultiHeadAttention", TOKEN, CACHE, CACHE, num_heads=8),
    grouped(256, 0),
    grouped(512, 0, local_window_size=64),
    grouped(1, 1000),
    single("RotaryEmbedding", f32(1, 8, 128, 64), *ANGLES, POSITIONS, opset=23),
    *(single("ms.RotaryEmbedding", TOKENS, POSITIONS, *ANGLES, interleaved=i) for i in (0, 1)),
    single(
        "ms.MRotaryEmbedding",
        TOKENS,
        i64(3, 1, 128).within(0, 512),
        *ANGLES,
        num_heads=8,
        mrope_section=[8, 12, 12],
    ),
    single(
        "ms.LinearAttention",
        *(*[TOKENS.within(-0.1, 0.1)] * 3, None, f32(1, 128, 8).within(-1, 0)),
        f32(1, 128, 8).within(0, 1),
        results=2,
        q_num_heads=8,
        kv_num_heads=8,
    ),
    graph(
        "scores of a growing cache",
        "keys = Concat<axis=2>(past, key) y = MatMul(keys, query)",
        past=f16(1, 8, 1024, 64).open(2),
        key=f16(1, 8, 1, 64),
        query=f16(1, 8, 64, 1),
    ),
]
