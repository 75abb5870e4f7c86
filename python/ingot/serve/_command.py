"""Serves a model over HTTP, by the Open Inference Protocol."""

import argparse
import dataclasses
import logging
import socket
import sys
import threading
import time
from pathlib import Path

import numpy as np
import uvicorn

from .._errors import ArgumentError, Error
from ._application import Application
from ._model import Model, log
from ._model_file import ModelFile
from ._protocol import Tensors
from ._settings import Settings

_POLL_SECONDS = 0.5


class _PlainFormatter(logging.Formatter):
    """A name from a model can neither start a line of the log nor control a terminal."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        line = super().formatMessage(record)
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m ingot.serve",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", type=Path, help="an .ingot or ONNX file")
    add("--name", help="the model's name in URLs, if not the file's without its ending")
    add("--host", default="127.0.0.1", help="the address to listen on")
    add("--port", type=int, default=8000, help="0 takes any that is free")
    add("--threads", type=int, default=0, help="the most that a run may use; 0 is every core")
    add("--warm-up", type=Path, metavar="NPZ", help="inputs that a model must run to be served")
    for setting in dataclasses.fields(Settings):
        flag, default = "--" + setting.name.replace("_", "-"), setting.default
        add(flag, type=type(default), default=default, metavar="N", help=setting.metadata["help"])
    return parser


def _read_sample(path: Path) -> Tensors:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return dict(arrays)
    except Exception as error:
        raise ArgumentError(f"{str(path)!r} is no .npz file of inputs: {error}") from None


def listen(host: str, port: int) -> socket.socket:
    if not host:  # as from a variable that is not set, and it would mean every address
        raise ArgumentError("the host is empty; give an address, such as 127.0.0.1")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        raise ArgumentError(f"cannot listen on port {port} of {host!r}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_of(application: Application) -> uvicorn.Server:
    # Unlike httptools, h11 limits the size of headers.
    config = uvicorn.Config(
        application,
        http="h11",
        ws="none",
        loop="asyncio",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=int(application.settings.timeout) + 1,
    )
    return uvicorn.Server(config)


def _load(application: Application, file: ModelFile, sample: Tensors | None) -> None:
    """Whatever goes wrong, the model that is being served stays."""
    try:
        model = Model(file.open())
        model.warm_up(sample, application.settings.timeout)
    except Exception as error:
        application.metrics.count_load(False)
        stays = "; the model before it stays" if application.model else ""
        log.error("cannot serve %r: %s%s", str(file.path), error, stays)
        return
    application.model = model
    application.metrics.count_load(True)
    obstacle = model.batching_obstacle
    batching = f"not batched: {obstacle}" if obstacle else "batched"
    log.info("%r is ready, and its requests are %s", application.name, batching)


def _keep_loaded(
    server: uvicorn.Server, application: Application, file: ModelFile, sample: Tensors | None
) -> None:
    _load(application, file, sample)
    while application.model and not server.should_exit:
        time.sleep(_POLL_SECONDS)
        if file.was_replaced():
            _load(application, file, sample)
    server.should_exit = True


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    try:
        settings = Settings(
            **{s.name: getattr(options, s.name) for s in dataclasses.fields(Settings)}
        )
        name = options.model.stem if options.name is None else options.name
        application = Application(name, settings)
        sample = _read_sample(options.warm_up) if options.warm_up else None
        listener = listen(options.host, options.port)
    except Error as error:
        parser.error(str(error))

    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_PlainFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)
    log.info("listening on %s, port %d", *listener.getsockname()[:2])

    server = server_of(application)
    keeping = (server, application, ModelFile(options.model, options.threads), sample)
    threading.Thread(target=_keep_loaded, args=keeping, daemon=True).start()
    try:
        server.run([listener])
    except KeyboardInterrupt:
        return 130
    return 0 if application.model else 1
