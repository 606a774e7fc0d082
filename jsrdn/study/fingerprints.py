"""Digests that change whenever a run would give another result."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jsrdn import __version__
from jsrdn.config.schema import Settings
from jsrdn.datasets.records import SplitData
from jsrdn.utils.files import digest, file_digest

_WEIGHTS_KEYS = ("pretrained", "checkpoint")


def split_digest(data: SplitData, split: str) -> str:
    """Of the pixels and labels, wherever they lie."""
    records = [
        digest(
            [file_digest(image.path) for image in (record.image, record.lr) if image],
            [record.image_id, record.image.orientation, record.bounds, record.gsd],
            [values.tolist() for values in vars(record.objects).values()],
        )
        for record in data.split(split)
    ]
    return digest(records, data.classes, list(data.category_ids.get(split, {}).items()))


def settings_digest(settings: Settings) -> str:
    """Of the settings, and of the user's own code and weights that they name."""
    # Precision changes a result, though a run may resume under another.
    content = settings.training_keys() | {"runtime": settings.runtime.model_dump(exclude={"workers"})}
    imports = (settings.custom_imports or {}).get("imports") or []
    modules = [sys.modules.get(name) for name in ([imports] if isinstance(imports, str) else imports)]
    code = [Path(module.__file__) for module in modules if module and module.__file__]
    code += [
        file for path in code if path.name == "__init__.py" for file in sorted(path.parent.rglob("*.py"))
    ]
    return digest(__version__, content, [file_digest(path) for path in [*code, *_weights_files(content)]])


def _weights_files(node: Any) -> Iterator[Path]:
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(value, dict | list):
            yield from _weights_files(value)
        elif key in _WEIGHTS_KEYS and isinstance(value, str) and Path(value).is_file():
            yield Path(value)
