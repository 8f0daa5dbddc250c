"""Handing a capture on. A format is the module of its name, with a function `write`."""

import importlib
from types import ModuleType

from wirewitness.basics.errors import UserError

FORMATS = ("files", "har", "html", "jsonl", "parquet", "otlp")
AUDITED = ("html", "parquet", "otlp")

_EXTRAS = {"parquet": "parquet", "otlp": "otel"}


def load(format: str) -> ModuleType:
    try:
        return importlib.import_module(f"{__name__}.{format}")
    except ImportError as error:
        if not (extra := _EXTRAS.get(format)):
            raise
        hint = f"In your checkout of wirewitness, run: pip install '.[{extra}]'"
        raise UserError(f"The {format} format needs the `{extra}` extra.", hint) from error
