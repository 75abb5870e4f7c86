"""Reads the body of an inference request, within the server's limits."""

import zlib

from starlette.exceptions import HTTPException
from starlette.requests import Request

from ._protocol import JSON_LENGTH
from ._settings import MIB, Settings


def _length_in(request: Request, header: str) -> int | None:
    text = request.headers.get(header)
    if text is not None and not (text.isdecimal() and len(text) < 20):
        raise HTTPException(400, f"the header {header} must be a count of bytes, not {text!r:.40}")
    return None if text is None else int(text)


def _check_body(length: int, settings: Settings) -> None:
    if length > settings.max_body_mib * MIB:
        raise HTTPException(413, f"the body is over the limit of {settings.max_body_mib:g} MiB")


def _check_json(length: int, settings: Settings) -> None:
    if length > settings.max_json_mib * MIB:
        raise HTTPException(
            413,
            f"the JSON is over the limit of {settings.max_json_mib:g} MiB; send tensors in binary",
        )


def _decompress(body: bytes, encoding: str, settings: Settings) -> bytes:
    stream = zlib.decompressobj(zlib.MAX_WBITS + 32)  # which takes either header
    try:
        body = stream.decompress(body, int(settings.max_body_mib * MIB) + 1)
    except zlib.error as error:
        raise HTTPException(400, f"the body is not {encoding}: {error}") from None
    _check_body(len(body), settings)
    if not stream.eof or stream.unused_data:
        raise HTTPException(400, f"the body is not one whole stream of {encoding}")
    return body


async def read_body(request: Request, settings: Settings) -> tuple[bytes, int]:
    """The body, and the length of the JSON that it starts with."""
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise HTTPException(415, f"the body may be gzip or deflate, but not {encoding!r:.40}")
    json_length = _length_in(request, JSON_LENGTH)

    def check(length: int) -> None:
        _check_body(length, settings)
        _check_json(length if json_length is None else json_length, settings)

    check(_length_in(request, "content-length") or 0)
    received = bytearray()
    async for chunk in request.stream():
        received += chunk
        check(len(received))
    body = bytes(received)
    if encoding != "identity":
        body = _decompress(body, encoding, settings)
        check(len(body))
    return body, len(body) if json_length is None else json_length
