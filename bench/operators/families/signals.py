import numpy as np

from bench.operators.inputs import f32, f64, i64
from bench.operators.probe import single

LENGTH = i64().within(16_384, 16_385)

PROBES = [
    *(single("DFT", f32(rows, n, 1), onesided=1) for rows, n in [(100, 512), (20, 400), (1, 1009)]),
    single("DFT", f32(1, 65_536, 2), inverse=1),
    single("DFT", f32(2000, 16, 2)),
    single("DFT", f64(100, 512, 2)),
    single("DFT", f32(1, 128, 128, 2), None, np.int64(1)),
    *(
        single("STFT", f32(1, 16_000, 1).open(1), np.int64(hop), f32(n).constant())
        for n, hop in [(400, 160), (1024, 256), (20, 5)]
    ),
    single("ms.DynamicTimeWarping", f32(100, 1500)),
    *(single(f"{name}Window", LENGTH) for name in ("Blackman", "Hamming", "Hann")),
    single("MelWeightMatrix", *map(np.int64, (128, 2048, 16_000)), 0.0, f32().within(8000, 8000)),
]
