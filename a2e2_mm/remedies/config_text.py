"""Values as the Python text of a config, in which users' text stays text."""

from __future__ import annotations

import math
from typing import Any, Mapping

WIDTH = 96


class Beside(str):
    """The name of a file in the config's own folder."""


def call_text(function: str, **arguments: Any) -> str:
    """A call on the config's ``_base_``."""
    lines = (f"    {name}={literal(value, '    ')},\n" for name, value in arguments.items())
    return f"{function}(\n    _base_,\n{''.join(lines)})"


def literal(value: Any, indent: str = "") -> str:
    r"""
    >>> print(literal({"classes": ("{{x}}",), "clip": math.inf}))
    {'classes': ('\x7b\x7bx}}',), 'clip': float('inf')}
    """
    if isinstance(value, Beside):
        return repr("{{ fileDirname }}/" + value)
    if isinstance(value, str):
        # MMEngine fills in {{...}} before it parses a config, even within a string.
        return ascii(value).replace("{", r"\x7b")
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    deeper = indent + "    "
    if isinstance(value, Mapping):
        ends, items = "{}", [f"{literal(k)}: {literal(v, deeper)}" for k, v in value.items()]
    elif isinstance(value, (list, tuple)):
        ends = "[]" if isinstance(value, list) else "()"
        items = [literal(item, deeper) for item in value]
    else:
        return repr(value)
    line = ", ".join(items) + ("," if ends == "()" and len(items) == 1 else "")
    if len(deeper + line) > WIDTH:
        line = "".join(f"\n{deeper}{item}," for item in items) + f"\n{indent}"
    return ends[0] + line + ends[1]
