"""Names that every format can hold, and the comment that says how to get them back."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from itertools import product
from typing import Any
from urllib.parse import unquote

from polyproj.core.errors import InputError
from polyproj.core.frames import label_key
from polyproj.dsl.axes import AxisNames

_UNSAFE = re.compile(r"[^A-Za-z0-9_.(),]")
# What some reader would take for a number or for a keyword.
_MISLEADING = re.compile(
    r"[\d.(),]|inf|nan|e\d*$|(min|max)(imi[sz]e|imum)?$|(subject|such|st|s\.t\.?|st\.|bounds?|free"
    r"|bin|binary|binaries|gen|generals?|int|integers?|semis?|sos\d?|end|lazy|user|name|rows"
    r"|columns|rhs|ranges|endata|objsense|objname|q(section|matrix|cmatrix)|quadobj|csection"
    r"|delayedrows|modelcuts|usercuts|indicators|sets|gencons|pwl(obj|nam|con))$",
    re.IGNORECASE,
)
_NOTE = "polyproj:"
_NOTE_WIDTH = 66
UPPER_HALF = "~upper"  # Ends the name of the second of two rows that hold one range.


def escaped(names: Iterable[str]) -> list[str]:
    """Percent-encode names. The empty name becomes ``_~1``, and a repeat ends in ``~2``."""
    seen = Counter[str]()
    tokens = []
    for name in names:
        seen[name] += 1
        token = _UNSAFE.sub(lambda match: _encoded(match[0]), name)
        if _MISLEADING.match(token):
            token = _encoded(token[0]) + token[1:]
        if name == "_":
            token = _encoded(name)
        tokens.append(token if name and seen[name] == 1 else f"{token or '_'}~{seen[name]}")
    return tokens


def unescaped(token: str) -> str:
    """Invert `escaped`."""
    stem = token.partition("~")[0]
    return "" if stem == "_" else unquote(stem)


def _encoded(text: str) -> str:
    return "".join(f"%{byte:02X}" for byte in text.encode(errors="replace"))


def entry_names(array: str, shape: tuple[int, ...], axis_names: AxisNames) -> list[str]:
    """Name each entry of an array: by its own name in a named vector, else as ``y(0,cat)``."""
    if len(shape) == 1 and axis_names[0]:
        return list(map(label_key, axis_names[0]))
    axes = [map(label_key, names or range(n)) for n, names in zip(shape, axis_names, strict=True)]
    return [f"{array}({','.join(index)})" if index else array for index in product(*axes)]


def note_lines(comment: str, note: dict[str, Any]) -> list[str]:
    """Return comment lines that hold, as JSON, what a format has no place for."""
    text = json.dumps(note, separators=(",", ":")).replace(" ", r"\u0020")
    starts = range(0, len(text), _NOTE_WIDTH)
    return [f"{comment} {_NOTE} {text[start : start + _NOTE_WIDTH]}" for start in starts]


def read_note(comment: str, lines: list[str]) -> dict[str, Any] | None:
    """Invert `note_lines`; None for a file that another tool wrote."""
    words = (line.split() for line in lines if _NOTE in line)
    text = "".join(each[2] for each in words if len(each) == 3 and each[:2] == [comment, _NOTE])
    if not text.startswith("{"):
        return None
    try:
        return dict(json.loads(text))
    except ValueError:
        raise InputError(f"the '{_NOTE}' comment is damaged or the file is truncated") from None
