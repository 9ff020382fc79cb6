"""Estimates the memory that parsing some text will take, without parsing it.

A few hundred kilobytes of gzip can hold millions of values, so a limit on bytes alone does not protect a
server. The costs, in bytes, are upper bounds that `benchmarks/strain.py memory` checks.
"""

from collections.abc import Iterator

# What the content of one request may take once it is parsed.
LARGEST_PARSED_BYTES = 360 * 10**6
RESULT_COST = 7000
_JSON_COSTS = {b",": 70, b":": 150, b"[": 150, b"{": 1700, b'"': 40}
_TABLE_COSTS = {b",": 200, b";": 200, b"\t": 200, b"|": 200, b" ": 20, b"{": 1500, b"\n": 6000, b"\r": 6000}
_CHUNK_BYTES = 2**20

RawText = bytes | bytearray


def json_cost(text: RawText) -> int:
    """What is inside a string costs only its length, however many commas a listing of code has."""
    structure = sum(
        part.count(mark) * cost for part in _outside_strings(text) for mark, cost in _JSON_COSTS.items()
    )
    return structure + _copies_cost(text)


def file_cost(data: bytes) -> int:
    if data[:1000].lstrip().startswith(b"{") and data[-1000:].rstrip().endswith(b"}"):
        return json_cost(data) * 2
    # A line that ends in both characters is still one line.
    structure = sum(data.count(mark) * cost for mark, cost in _TABLE_COSTS.items())
    return structure - data.count(b"\r\n") * _TABLE_COSTS[b"\r"] + 2 * _copies_cost(data)


def _copies_cost(text: RawText) -> int:
    """Python stores a whole string at the width of its widest character."""
    is_widest = any(lead in text for lead in (b"\xf0", b"\xf1", b"\xf2", b"\xf3", b"\xf4", b"\\ud", b"\\uD"))
    width = 4 if is_widest else 1 if text.isascii() and b"\\u" not in text else 2
    return len(text) * (2 + 2 * width)


def _outside_strings(text: RawText) -> Iterator[bytes]:
    """Yields the text in pieces, with every string emptied."""
    is_inside, escape = False, b""
    for start in range(0, len(text), _CHUNK_BYTES):
        chunk = (escape + text[start : start + _CHUNK_BYTES]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape, parts = b"\\" * chunk.endswith(b"\\"), chunk.split(b'"')
        yield b'""'.join(parts[is_inside::2])
        is_inside ^= len(parts) % 2 == 0
