"""Reads a file's plans by the recorded schema, to show what the kept files cover."""

import io
import struct
from collections import defaultdict


def _number(stream):
    byte = stream.read(1)[0]
    return byte if byte < 0x80 else byte - 0x80 + (_number(stream) << 7)


def records(paths, facts):
    """Maps the name of each kind of record to all that the files hold, as dictionaries of the
    numbers that their fields start with."""
    schema, found = defaultdict(dict), defaultdict(list)
    for name, value in facts.items():
        if name.startswith("field "):
            record, field = name.removeprefix("field ").split(".")
            position, encoding = value.split(", ")
            schema[record][int(position)] = field, encoding

    def read(stream, encoding):
        head = _number(stream)
        if encoding == "bytes":
            stream.read(head)
        elif encoding.startswith("list of "):
            for _ in range(head):
                read(stream, encoding.removeprefix("list of "))
        elif encoding != "integer":
            fields = sorted(schema[encoding].items())
            record = {name: read(stream, kind) if i < head else 0 for i, (name, kind) in fields}
            found[encoding].append(record)
        return head

    for path in paths:
        file = path.read_bytes()
        count, _, table = struct.unpack_from("<IQQ", file, 12)
        for kind, _, offset, size, _ in struct.iter_unpack("<IIQQQ", file[table:][: 32 * count]):
            if kind == int(facts["constant SECTION_VARIANT"]):
                read(io.BytesIO(file[offset : offset + size]), "StoredVariant")
    return found
