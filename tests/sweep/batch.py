"""What the exporters' scripts share. Each exports many models, since starting one is slow.

usage: python -m sweep.SCRIPT EXPORTER FOLDER NAME...

A model gets a folder of its own. Beside each X.onnx there are its inputs, X.0.npz and X.1.npz.
If the exporter could not write it, there is failure.txt instead.
"""

import hashlib
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np

from .catalogue import EXPORTERS

MOST_SECONDS = 45  # of CPU time; PyTorch's reasoning about open sizes can take all but for ever


def folder_of(root, exporter, name):
    """Its name changes with the catalogue's entry, so that an old export is not taken for it."""
    digest = hashlib.sha256(repr(EXPORTERS[exporter][name]).encode()).hexdigest()
    return Path(root, exporter, f"{name}-{digest[:8]}")


def save_feeds(model, all_feeds):
    for i, feeds in enumerate(all_feeds):
        np.savez(model.with_suffix(f".{i}.npz"), **feeds)


def load_feeds(model):
    return [dict(np.load(path)) for path in sorted(model.parent.glob(f"{model.stem}.?.npz"))]


class TooSlow(BaseException):
    """No Exception, since exporters catch those and try another way."""


def give_up(*_):
    raise TooSlow(f"the export took over {MOST_SECONDS} s")


def export_all(export):
    signal.signal(signal.SIGVTALRM, give_up)
    exporter, root, *names = sys.argv[1:]
    for name in names:
        final, start = folder_of(root, exporter, name), time.process_time()
        final.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root) as scratch:
            folder, outcome = Path(scratch, name), "exported"
            folder.mkdir()
            try:
                signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
                export(exporter, name, EXPORTERS[exporter][name], folder)
            except (Exception, TooSlow):
                (folder / "failure.txt").write_text(traceback.format_exc())
                outcome = "failed"
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            folder.rename(final)
        print(f"{exporter} {name}: {outcome} in {time.process_time() - start:.1f} s", flush=True)
