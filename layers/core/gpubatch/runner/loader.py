"""The top of the bundle: imports the runner's modules from memory, so nothing is installed.

Python 3.6 must be able to parse this file, to be told that it is too old.
"""

import importlib
import importlib.machinery
import sys
from types import ModuleType
from typing import Dict, Optional

PACKAGE = "gpubatch_runner"


class MemoryImporter:
    def __init__(self, sources: Dict[str, str]) -> None:
        """`sources` has each file's text, by its path below the runner's folder."""
        self._sources = {f"{PACKAGE}/{path}": source for path, source in sources.items()}

    def find_spec(self, name: str, *_: object) -> Optional[importlib.machinery.ModuleSpec]:
        path = self._path(name)
        if path not in self._sources:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=path.endswith("/__init__.py"))  # type: ignore[arg-type]

    def get_source(self, name: str) -> str:
        return self._sources[self._path(name)]

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.get_source(module.__name__), f"<{module.__name__}>", "exec"), vars(module))

    def _path(self, name: str) -> str:
        stem = name.replace(".", "/")
        return f"{stem}.py" if f"{stem}.py" in self._sources else f"{stem}/__init__.py"


def start(sources: Dict[str, str]) -> None:
    major, minor = sys.version_info[:2]
    if (major, minor) < (3, 7):
        sys.exit(
            f"gpubatch: the runner needs Python 3.7 or later, and this image's python3 is {major}.{minor}. "
            "Use a newer image, or set `runner: false`."
        )
    sys.meta_path.insert(0, MemoryImporter(sources))
    importlib.import_module(f"{PACKAGE}.main").main()
