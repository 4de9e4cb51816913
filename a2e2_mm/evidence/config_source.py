"""What evidence says of a run's config. People pass evidence around, so it holds no secret."""

from __future__ import annotations

import ast
import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Mapping

REMEDY_KEY = "a2e2_remedy"
# These say where and how a run was started. Carried over, they would write over it or resume it.
OF_THE_LAUNCH = ("work_dir", "launcher", "experiment_name")
# Text is kept under these keys, which define the training. Elsewhere, such as among the loggers
# and the hooks, any text but the name of a type may be a credential.
TRAINING = re.compile(
    r"(model|data_preprocessor|(train|val|test)_(dataloader|cfg|evaluator)|optim_wrapper"
    r"|param_scheduler|load_from|default_(scope|hooks)|custom_imports|env_cfg|log_(level|processor)"
    r"|custom_hooks\.\d+\.(switch_pipeline|reference_classes)|runner_type"
    r"|strategy|compile|model_wrapper_cfg)(\.|$)"
)
HARMLESS_KEYS = (
    "type",
    "_scope_",
    "name",
    "priority",
    "ema_type",
    "monitor",
    "rule",
    "gsd",
    "axes",
)
SECRET_KEY = re.compile(
    r"(key|key_?id|token|auth|authorization|pwd|pass|cookie|headers|init_kwargs)$"
    r"|secret|passw|credential",
    re.IGNORECASE,
)
STORAGE_KEYS = ("backend_args", "file_client_args", "storage_options")


@dataclass(frozen=True)
class ConfigSource:
    path: str | None = None  # None for a config made in code, and in format 1.
    hashes: dict[str, str] = field(default_factory=dict)  # Of that file and its bases, by path.
    changes: str = "{}"  # What the run had beyond the file, by dotted key, as a Python literal.
    withheld: tuple[str, ...] = ()  # The dotted keys of the changes that may hold a secret.
    remedy: dict[str, Any] | None = None  # The name and predictions of the remedy that it trained.

    @classmethod
    def of(cls, changes: Mapping[str, Any], **fields: Any) -> ConfigSource:
        """
        >>> source = ConfigSource.of({"visualizer": {"type": "Wandb", "api_key": "1a2b"}})
        >>> source.changes, source.withheld
        ("{'visualizer': {'type': 'Wandb'}}", ('visualizer.api_key',))
        """
        withheld: list[str] = []
        wanted = {k: v for k, v in changes.items() if k not in (*OF_THE_LAUNCH, REMEDY_KEY)}
        safe = _without_secrets(wanted, "", withheld)
        # The runner reads no other text. It is in variables that only served to write the config.
        read = [k for k in withheld if TRAINING.match(k) or k.startswith(("custom_", "visualizer"))]
        variables = {key.partition(".")[0] for key in withheld if key not in read}
        safe = {key: value for key, value in safe.items() if key not in variables}
        return cls(changes=repr(safe), withheld=tuple(read), **fields)

    @classmethod
    def from_text(cls, text: str) -> ConfigSource:
        """From the ``repr`` of a whole config, as format 1 holds it."""
        config = _read_literal(text)
        return cls.of(config, remedy=config.get(REMEDY_KEY))

    @property
    def changed_values(self) -> dict[str, Any]:
        return _read_literal(self.changes)

    @property
    def cfg_options(self) -> list[str] | None:
        """The changes as ``KEY=VALUE`` words, or None if such words cannot say them all.

        >>> ConfigSource(changes="{'a.b': 'x/y', 'c': (1, None)}").cfg_options
        ['a.b=x/y', 'c=(1, None)']
        """
        words = [f"{key}={value}" for key, value in self.changed_values.items()]
        return None if any("{" in word for word in words) else words


def file_hash(path: str | Path) -> str | None:
    """None if the file has gone. A copy with other line ends has the same hash."""
    if not Path(path).is_file():
        return None
    return hashlib.sha256(Path(path).read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def without_credentials(address: str) -> str:
    """
    >>> without_credentials("https://me:pw@host/a.pth?signature=1a2b")
    'https://host/a.pth'
    """
    return re.sub(r"(?<=://)[^/]*@", "", address).split("?")[0] if "://" in address else address


def _without_secrets(tree: Mapping[Any, Any], prefix: str, withheld: list[str]) -> dict[Any, Any]:
    def cleaned(value: Any, key: str) -> Any:
        if isinstance(value, Mapping):
            return _without_secrets(value, f"{key}.", withheld)
        if isinstance(value, (list, tuple)):
            items = [cleaned(item, f"{key}.{index}") for index, item in enumerate(value)]
            return items if isinstance(value, list) else tuple(items)
        if not _is_safe(value, key):
            raise LookupError
        return value

    kept = {}
    for name, value in tree.items():
        try:
            kept[name] = cleaned(value, f"{prefix}{name}")
        except LookupError:
            withheld.append(f"{prefix}{name}")
    return kept


def _is_safe(value: Any, key: str) -> bool:
    path = key.split(".")
    if value is None or isinstance(value, bool):
        return True
    if type(value) is not str:
        return type(value) in (int, float) and not SECRET_KEY.search(path[-1])
    if any(map(SECRET_KEY.search, path)) or value != without_credentials(value):
        return False
    if any(name in STORAGE_KEYS for name in path):
        return path[-1] == "backend"
    return bool(TRAINING.match(key)) or path[-1] in HARMLESS_KEYS


def _read_literal(text: str) -> dict[str, Any]:
    """Without running it. What is no literal becomes an object, which is then withheld."""

    def read(node: Any) -> Any:
        if isinstance(node, ast.Dict):
            return dict(zip(map(read, node.keys), map(read, node.values)))
        if isinstance(node, (ast.List, ast.Tuple)):
            return (list if isinstance(node, ast.List) else tuple)(map(read, node.elts))
        if isinstance(node, ast.UnaryOp):
            return -read(node.operand)
        if isinstance(node, ast.Name) and node.id in ("inf", "nan"):
            return float(node.id)
        return node.value if isinstance(node, ast.Constant) else object()

    try:
        return read(ast.parse(text, mode="eval").body)
    except SyntaxError:  # The repr of a class or a function.
        return {}
