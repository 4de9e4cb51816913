"""Pages that are one offline file. Every value is escaped, and nothing is fetched."""

from __future__ import annotations

import base64
import json
import mimetypes
import re
from functools import partial
from pathlib import Path
from typing import Any, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from a2e2_mm.views.formatting import number, percent
from a2e2_mm.views.glossary import GLOSSARY

REPORT_FILE = "report.html"
SCRIPTS = ("dom", "address", "export", "views", "tables")  # Each after those that it imports.
MORE_SCRIPTS = {"diagnosis": ("pictures", "objects", "matrix", "review")}
ANY_TERM = "|".join(map(re.escape, sorted(GLOSSARY, key=len, reverse=True)))
TERM = re.compile(rf"(?<![\w/-])({ANY_TERM})(s?)(?![\w/-])")


def write_page(template: str, folder: Path, **values: Any) -> None:
    environment = Environment(
        loader=PackageLoader("a2e2_mm.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    terms_used: dict[str, str] = {}
    environment.filters.update(
        column=partial(_column, terms_used),
        explained=partial(_explained, terms_used),
        file_uri=file_uri,
        number=number,
        percent=percent,
        script_json=_script_json,
    )
    page = environment.get_template(f"{template}.html.jinja").render(
        script=_one_module([*SCRIPTS, *MORE_SCRIPTS.get(template, ())]),
        terms_used=terms_used,
        **values,
    )
    (folder / REPORT_FILE).write_text(page, encoding="utf-8")


def data_uri(content: bytes, media_type: str | None) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def file_uri(path: Path) -> str:
    return data_uri(path.read_bytes(), mimetypes.guess_type(path.name)[0])


def _one_module(names: Sequence[str]) -> Markup:
    """The scripts end to end. They then share one scope, and need no imports."""
    paths = (Path(__file__).with_name("scripts") / f"{name}.js" for name in names)
    text = "\n".join(path.read_text(encoding="utf-8") for path in paths)
    return Markup(re.sub(r"^import [^;]+;\n", "", text, flags=re.MULTILINE))


def _script_json(value: Any) -> Markup:
    r"""JSON that cannot end its script element, with null for a number that is not finite.

    >>> print(_script_json(["</script> NaN", float("nan")]))
    ["\u003c/script> NaN",null]
    """
    dumps = partial(json.dumps, separators=(",", ":"), default=_as_list)
    try:
        text = dumps(value, allow_nan=False)
    except ValueError:
        text = dumps(json.loads(dumps(value), parse_constant=lambda _: None))
    return Markup(text.replace("<", "\\u003c"))


def _as_list(array: Any) -> Any:
    return array.tolist()


def _explained(terms_used: dict[str, str], text: str) -> Markup:
    """``text``, escaped, with the meaning of each term of the glossary attached to it."""
    before, *rest = TERM.split(text)
    parts = [before]
    for term, plural, after in zip(*[iter(rest)] * 3):
        terms_used[term] = GLOSSARY[term]
        mark = Markup('<abbr tabindex="0" data-meaning="{}">{}</abbr>')
        parts += [mark.format(GLOSSARY[term], term + plural), after]
    return Markup("").join(parts)


def _column(terms_used: dict[str, str], column: str | tuple[str, str]) -> dict[str, Any]:
    """A column with no meaning of its own has that of the terms in its title."""
    title, meaning = (column, "") if isinstance(column, str) else column
    terms = {term: GLOSSARY[term] for term, _ in TERM.findall(title)}
    terms_used.update(terms)
    return {"title": title, "meaning": meaning or " ".join(terms.values()) or None}
