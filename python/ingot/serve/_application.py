"""The ASGI application: the protocol's endpoints for one model, and its metrics."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any, TypeVar

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .. import __version__
from .._errors import ArgumentError, InvalidModelError, Refusal, UnsupportedError
from . import _protocol
from ._batching import Batcher
from ._body import read_body
from ._metrics import Metrics
from ._model import Model, log
from ._protocol import Tensors
from ._settings import MIB, Settings

_T = TypeVar("_T")

_VERSION = "1"  # Triton's clients may ask for it by number
_CLIENT_LEFT = 499  # only metrics see this status, which is nginx's
_LONGEST_ERROR = 2000
_STAY_TEXT = {"x-content-type-options": "nosniff"}


def _json(content: object, status: int = 200) -> Response:
    return JSONResponse(content, status, _STAY_TEXT)


def _error(status: int, message: str) -> Response:
    return _json({"error": message[:_LONGEST_ERROR].encode(errors="replace").decode()}, status)


async def _refusal(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    response = _error(error.status_code, error.detail)
    response.headers.update(error.headers or {})
    return response


async def _convert(size: int, convert: Callable[[], _T]) -> _T:
    """Large messages go to a thread, so that others are answered meanwhile."""
    return convert() if size < MIB else await asyncio.to_thread(convert)


async def _departure(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def check_name(name: str) -> None:
    if name in ("", ".", "..") or "/" in name or not name.isprintable():
        raise ArgumentError(f"{name!r} cannot be a model's name in a URL; give another name")


class Application(Starlette):
    """It is ready once `model` is set. Each request keeps the model that it found there."""

    def __init__(self, name: str, settings: Settings) -> None:
        check_name(name)
        self.name, self.settings = name, settings
        self.model: Model | None = None
        self.metrics = Metrics(name)
        self._in_flight = 0
        self.metrics.in_flight.set_function(lambda: self._in_flight)
        routes = [
            Route("/v2", self._describe_server),
            Route("/v2/health/live", self._live),
            Route("/v2/health/ready", self._ready),
            Route("/metrics", self._report),
        ]
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
            routes += [
                Route(f"{model}/infer", self._infer, methods=["POST"]),
                Route(f"{model}/ready", self._model_ready),
                Route(model, self._describe_model),
            ]
        super().__init__(
            routes=routes, exception_handlers={HTTPException: _refusal}, lifespan=self._lifespan
        )

    @contextlib.asynccontextmanager
    async def _lifespan(self, application: Starlette) -> AsyncIterator[None]:
        self._batcher = Batcher(self.settings.runs, self.settings.max_batch, self.metrics)
        with contextlib.closing(self._batcher):
            yield

    def _model_for(self, request: Request) -> Model:
        name, version = request.path_params.get("name"), request.path_params.get("version")
        if name not in (None, self.name):
            raise HTTPException(404, f"there is no model {name!r:.200}; this is {self.name!r}")
        if version not in (None, _VERSION):
            raise HTTPException(404, f"there is no version {version!r:.200}, only {_VERSION}")
        if self.model is None:
            raise HTTPException(503, "the model is not ready yet", {"retry-after": "1"})
        return self.model

    async def _describe_server(self, request: Request) -> Response:
        return _json(
            {"name": "ingot", "version": __version__, "extensions": ["binary_tensor_data"]}
        )

    async def _live(self, request: Request) -> Response:
        return _json({"live": True})

    async def _ready(self, request: Request) -> Response:
        self._model_for(request)
        return _json({"ready": True})

    async def _model_ready(self, request: Request) -> Response:
        self._model_for(request)
        return _json({"name": self.name, "ready": True})

    async def _describe_model(self, request: Request) -> Response:
        model = self._model_for(request)
        return _json(
            {
                "name": self.name,
                "versions": [_VERSION],
                "platform": "ingot",
                "inputs": _protocol.describe(model.required.values()),
                "outputs": _protocol.describe(model.outputs.values()),
            }
        )

    async def _report(self, request: Request) -> Response:
        return Response(
            generate_latest(self.metrics.registry), 200, _STAY_TEXT, CONTENT_TYPE_LATEST
        )

    async def _infer(self, request: Request) -> Response:
        start = time.perf_counter()
        self._in_flight += 1
        try:
            response = await self._answer(request, start)
        except HTTPException as error:
            response = await _refusal(request, error)
        except ClientDisconnect:
            response = _error(_CLIENT_LEFT, "the client has left")
        # The last two come from a model that is compiled again for the request's structure.
        except (Refusal, InvalidModelError, UnsupportedError) as error:
            response = _error(400, str(error))
        except MemoryError:
            response = _error(507, "there is not enough memory to run this request")
        except Exception as error:
            log.error("a request failed: %r", error)
            response = _error(500, "the run failed; the server's log has the cause")
        finally:
            self._in_flight -= 1
        self.metrics.count_request(response.status_code)
        self.metrics.request_seconds.observe(time.perf_counter() - start)
        return response

    async def _answer(self, request: Request, start: float) -> Response:
        model, settings = self._model_for(request), self.settings
        if self._in_flight > settings.max_requests:
            busy = f"the server is at its limit of {settings.max_requests} requests; try again"
            raise HTTPException(503, busy, {"retry-after": "1"})
        inference = await self._receive(request, model)
        limit = min(settings.timeout, inference.timeout or settings.timeout)
        results = await self._run(request, model, inference.feeds, start, limit)
        encode = partial(_protocol.encode, inference, self.name, results, model.outputs)
        text, binaries = await _convert(sum(y.nbytes for y in results.values()), encode)
        if not binaries:
            return Response(text, 200, _STAY_TEXT, "application/json")
        headers = _STAY_TEXT | {_protocol.JSON_LENGTH: str(len(text))}
        return Response(b"".join([text, *binaries]), 200, headers, "application/octet-stream")

    async def _receive(self, request: Request, model: Model) -> _protocol.Inference:
        limit = self.settings.timeout
        try:
            body, json_length = await asyncio.wait_for(read_body(request, self.settings), limit)
        except asyncio.TimeoutError:
            late = f"the body is incomplete after the limit of {limit:g} s"
            raise HTTPException(408, late, {"connection": "close"}) from None
        decode = partial(_protocol.decode, body, json_length, model.inputs, model.outputs)
        return await _convert(len(body), decode)

    async def _run(
        self, request: Request, model: Model, feeds: Tensors, start: float, limit: float
    ) -> Tensors:
        """The run is cancelled when its time is up, or its client has left."""
        job = self._batcher.submit(model, feeds)
        result = asyncio.wrap_future(job)
        departure = asyncio.ensure_future(_departure(request))
        either: list[asyncio.Future[Any]] = [result, departure]
        try:
            left = start + limit - time.perf_counter()
            await asyncio.wait(either, timeout=left, return_when="FIRST_COMPLETED")
            if result.done():
                return result.result()
            if departure.done():
                raise ClientDisconnect
            raise HTTPException(504, f"the request was cancelled at the limit of {limit:g} s")
        finally:
            job.cancel()  # now; through `result` it would come only after the answer has left
            result.cancel()
            departure.cancel()
            del job, result, either  # an error that they hold would keep this frame and the feeds
