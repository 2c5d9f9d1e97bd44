"""Imports the layer's modules from one file of bytecode, which build_layer.py writes.

Python would look for each of some 300 modules along the path, and then open it. The modules are the same, with the
same `__file__`. Where there is no pack for this Python, as outside the layer, nothing changes.
"""

import json
import marshal
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType


class _Pack:
    """One line of JSON, with each module's file, start and size; then their marshalled code."""

    def __init__(self, path: str) -> None:
        with open(path, "rb") as pack:
            self._modules: dict[str, tuple[str, int, int]] = json.loads(pack.readline())
            self._code_starts = pack.tell()
        self._folder, self._descriptor = os.path.dirname(path), os.open(path, os.O_RDONLY)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        file = f"{self._folder}/{self._modules[name][0]}"
        spec = ModuleSpec(name, _Loader(name, file, self), origin=file)
        spec.has_location = True
        if file.endswith("/__init__.py"):
            spec.submodule_search_locations = [os.path.dirname(file)]
        return spec

    def code_of(self, name: str) -> CodeType:
        _, start, size = self._modules[name]
        code: CodeType = marshal.loads(os.pread(self._descriptor, size, self._code_starts + start))
        return code


class _Loader(SourceFileLoader):
    def __init__(self, name: str, file: str, pack: _Pack) -> None:
        super().__init__(name, file)
        self._pack = pack

    def get_code(self, fullname: str) -> CodeType:
        return self._pack.code_of(fullname)


def use_pack(layer: str) -> None:
    path = f"{layer}/{sys.implementation.cache_tag}.pack"
    if os.path.exists(path):
        sys.meta_path.insert(0, _Pack(path))
