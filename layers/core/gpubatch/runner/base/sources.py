"""Some of the runner's modules are programs of their own, and are written to disk or passed to Python as text."""

from __future__ import annotations

import importlib.util
from typing import Any


def source_of(module: str) -> str:
    """`module` is its name below the runner. In a container it has no file, so its loader is asked."""
    spec: Any = importlib.util.find_spec(f"..{module}", __package__)
    return str(spec.loader.get_source(spec.name))
