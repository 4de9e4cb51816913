"""Configs as Python text, read and written without running any of it."""

from __future__ import annotations

import ast
import math
from typing import Any, Mapping

from a2e2_mm.errors import A2E2Error

WIDTH = 96


class Beside(str):
    """The name of a file in the config's own folder."""


class _NamedFloats(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(float(node.id)) if node.id in ("inf", "nan") else node


def read_config(text: str) -> dict[str, Any]:
    """From the ``repr`` that evidence holds."""
    try:
        return ast.literal_eval(_NamedFloats().visit(ast.parse(text, mode="eval")))
    except (SyntaxError, ValueError):
        raise A2E2Error("The run's config holds Python objects, so it cannot be copied.") from None


def config_text(comment: str, config: Mapping[str, Any]) -> str:
    lines = (
        f"{key} = {_literal(value, '')}" for key, value in config.items() if key.isidentifier()
    )
    return "\n".join([f"# {comment}", *lines, ""])


def _literal(value: Any, indent: str) -> str:
    r"""
    >>> print(_literal({"classes": ("{{x}}",), "clip": math.inf}, ""))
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
        ends, items = "{}", [f"{_literal(k, '')}: {_literal(v, deeper)}" for k, v in value.items()]
    elif isinstance(value, (list, tuple)):
        ends = "[]" if isinstance(value, list) else "()"
        items = [_literal(item, deeper) for item in value]
    else:
        return repr(value)
    line = ", ".join(items) + ("," if ends == "()" and len(items) == 1 else "")
    if len(deeper + line) > WIDTH:
        line = "".join(f"\n{deeper}{item}," for item in items) + f"\n{indent}"
    return ends[0] + line + ends[1]
