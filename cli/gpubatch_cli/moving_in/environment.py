"""The image and the `setup` that give a project's command what it imports.

Packages go into the image's own Python wherever that is possible, so that its torch is not downloaded again and the
command needs no change.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from gpubatch.domain.base.wording import listed
from gpubatch_cli.moving_in import requirements
from gpubatch_cli.moving_in.images import CONDA_IMAGE, TORCH_PACKAGES, Image, choose_image
from gpubatch_cli.moving_in.imports import PACKAGES, outside_imports
from gpubatch_cli.moving_in.programs import has_src_layout, script_in
from gpubatch_cli.moving_in.project import Project, array, table
from gpubatch_cli.moving_in.requirements import Versions, specifier, versions_in
from gpubatch_cli.starter import DEFAULT_IMAGE

_PIP = "python3 -m pip install"
_UV = "python3 -m uv"
_UV_PIP = f'{_UV} pip install --python "$(command -v python3)" --break-system-packages'
_EXPORTED = '"${TMPDIR:-/tmp}/locked.txt"'
_APT = "{ apt-get update && apt-get install -y --no-install-recommends %s; }"
_CONDA_FILES = ("environment.yml", "environment.yaml", "conda.yaml", "conda.yml", "env.yml", "env.yaml")
_CONDA_PREFIX = "./.conda-env"
_LOCKS = ("uv.lock", "poetry.lock")
_NEEDS_NVCC = ("flash-attn", "deepspeed", "apex", "mamba-ssm", "causal-conv1d")
_ANY = SpecifierSet()


@dataclass(frozen=True)
class Environment:
    image: str
    setup: str | None = None
    source: str | None = None  # where the dependencies were found, such as `requirements.txt`
    launcher: list[str] = field(default_factory=list)  # words to put before the command
    notes: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)


def environment_for(
    folder: Path, command: list[str], image: str | None = None, default: str = DEFAULT_IMAGE
) -> Environment:
    """Raises `UsageError` if a file of dependencies can't be read."""
    return _Planner(Project(folder), command, image, default).environment()


class _Planner:
    def __init__(self, project: Project, command: list[str], image: str | None, default: str) -> None:
        self._project, self._program, self._given_image = project, command[0], image
        self._script = script_in(project, command)
        self._imports = outside_imports(project, self._script) if self._script else set()
        self._pyproject = project.toml("pyproject.toml")
        self._requirements = requirements.requirements_file(project, self._script)
        self._source, self._versions = self._declared()
        self._python = specifier(table(self._pyproject, "project").get("requires-python"))
        self._python &= requirements.poetry_versions(self._pyproject).get("python", _ANY)
        self._torch = self._versions.get("torch", _ANY)
        used = {*self._versions, *self._imports}
        self._image = Image.named(image) if image else choose_image(used, self._torch, self._python, default)

    def environment(self) -> Environment:
        notes = [
            f"{lock} is ignored, so it is not shipped and its versions are not used."
            for lock in _LOCKS
            if (self._project.folder / lock).is_file() and not self._project.has(lock)
        ]
        if self._source in _CONDA_FILES:
            return self._with_conda(str(self._source), notes)
        own_environment = self._needs_own_environment()
        lines = [*self._git(), *(self._with_uv_sync() if own_environment else self._installs())]
        if lines:
            lines = [*self._version_without_git(), *lines, *self._opencv_libraries()]
        launcher = [*_UV.split(), "run", "--no-sync"] if own_environment and self._program != "uv" else []
        source = self._source or (f"the imports of {self._script}" if lines and self._script else None)
        notes += self._caveats(own_environment)
        return Environment(
            self._image.name, "\n".join(lines) or None, source, launcher, notes, self._env(self._is_package())
        )

    def _env(self, installed: bool) -> dict[str, str]:
        return {"PYTHONPATH": "src"} if not installed and has_src_layout(self._project) else {}

    def _declared(self) -> tuple[str | None, Versions]:
        """Of several files, the most exact. Conda's comes late, as it can't use the image's torch."""
        project = self._project
        lock = next((name for name in _LOCKS if self._pyproject and project.has(name)), None)
        if lock:
            return lock, requirements.locked_versions(project.toml(lock))
        if self._requirements:
            return self._requirements, versions_in(
                requirements.requirement_lines(project, self._requirements)
            )
        wanted = versions_in(array(table(self._pyproject, "project"), "dependencies"))
        if wanted := wanted | requirements.poetry_versions(self._pyproject):
            return "pyproject.toml", wanted
        for name in filter(project.has, _CONDA_FILES):
            if re.search(r"^dependencies *:", project.text(name), re.MULTILINE):
                return name, {}
        if project.has("setup.py"):
            return "setup.py", requirements.setup_py_versions(project)
        return ("pyproject.toml" if self._is_package() else None), {}

    def _is_package(self) -> bool:
        if table(self._pyproject, "tool", "poetry").get("package-mode") is False:
            return False
        return "build-system" in self._pyproject or self._project.has("setup.py")

    def _needs_own_environment(self) -> bool:
        """uv can fetch another Python, and a torch that no image has."""
        if "project" not in self._pyproject or self._source not in ("uv.lock", "pyproject.toml"):
            return False
        other_torch = self._source == "uv.lock" and self._replaces_torch()
        return self._program == "uv" or other_torch or not self._image.has_python(self._python)

    def _replaces_torch(self) -> bool:
        return bool(self._torch) and self._image.torch is not None and not self._image.has_torch(self._torch)

    def _installs(self) -> Iterator[str]:
        source, poetry = self._source, table(self._pyproject, "tool", "poetry")
        if self._program == "uv":
            yield f"{_PIP} uv"
        if self._program == "poetry":
            yield from (f"{_PIP} poetry", "poetry install --only main")
        elif source == "uv.lock":
            pruned = "".join(f" --prune {name}" for name in TORCH_PACKAGES if self._keeps(name))
            yield f"{_PIP} uv"
            yield f"{_UV} export --quiet --frozen --no-dev --no-hashes{self._gpu_extra()}{pruned} -o {_EXPORTED}"
            yield f"{_UV_PIP} --no-deps -r {_EXPORTED}"
        elif source == "poetry.lock" or (source == "pyproject.toml" and "dependencies" in poetry):
            yield from self._with_poetry()
        elif source == "pyproject.toml" and not self._is_package():
            yield from (f"{_PIP} uv", f"{_UV_PIP} -r pyproject.toml{self._gpu_extra()}")
        elif source in ("pyproject.toml", "setup.py"):
            yield f"{_PIP} -e ."
        else:
            wanted = [*(["-r", source] if source else []), *self._unlisted_packages()]
            wanted += ["-e", "."] if self._is_package() and has_src_layout(self._project) else []
            if wanted:
                yield f"{_PIP} {shlex.join(wanted)}"

    def _with_uv_sync(self) -> list[str]:
        frozen = " --frozen" if self._source == "uv.lock" else ""
        return [f"{_PIP} uv", f"{_UV} sync{frozen} --no-dev{self._gpu_extra()}"]

    def _with_poetry(self) -> Iterator[str]:
        """Poetry runs in an environment of its own, so that its dependencies can't clash with the project's."""
        yield f"{_PIP} uv"
        yield f"{_UV} tool run --with poetry-plugin-export poetry export --without-hashes -o {_EXPORTED}"
        if self._keeps("torch"):
            yield f"sed -E -i.all '/^(torch|torchvision|torchaudio|triton|nvidia-(cu|nccl|nv)[^=]*)==/d' {_EXPORTED}"
        yield f"{_PIP} --no-deps -r {_EXPORTED}"
        if self._is_package() and has_src_layout(self._project):
            yield f"{_PIP} --no-deps -e ."

    def _with_conda(self, file: str, notes: list[str]) -> Environment:
        if self._given_image and not re.search("conda|forge", self._given_image):
            notes.append(f"{file} needs conda, which {self._given_image} may lack. {CONDA_IMAGE} has it.")
        setup = f"conda env create --quiet --prefix {_CONDA_PREFIX} --file {file}"
        launcher = ["conda", "run", "--no-capture-output", "--prefix", _CONDA_PREFIX]
        return Environment(self._given_image or CONDA_IMAGE, setup, file, launcher, notes, self._env(False))

    def _keeps(self, package: str) -> bool:
        """Whether the image's copy of one of torch's packages stands in for the locked one."""
        wanted = package in self._versions or self._source not in _LOCKS
        return wanted and self._image.has_torch(self._torch)

    def _gpu_extra(self) -> str:
        extras = table(self._pyproject, "project", "optional-dependencies")
        names = sorted(name for name in extras if re.fullmatch(r"gpu|(cuda|cu)\d*", name))
        return f" --extra {names[-1]}" if names else ""

    def _unlisted_packages(self) -> list[str]:
        """Those that the script imports, and that neither the image nor the requirements have."""
        wanted = {module: PACKAGES[module] for module in self._imports if module in PACKAGES}
        listed_already = {name.removesuffix("-headless").replace("-contrib", "") for name in self._versions}
        return sorted(
            package
            for module, package in wanted.items()
            if not self._image.provides(package)
            and listed_already.isdisjoint({canonicalize_name(module), package.removesuffix("-headless")})
        )

    def _git(self) -> Iterator[str]:
        """Runtime images have no git."""
        if self._source and re.search(r"^[^#\n]*(git\+|\bgit = |type = \"git\")", self._text(), re.MULTILINE):
            yield "command -v git || " + _APT % "git"

    def _version_without_git(self) -> Iterator[str]:
        """.git is not shipped, and a package that reads its version there would not build."""
        builders = " ".join(map(str, array(table(self._pyproject, "build-system"), "requires")))
        if re.search(r"setuptools[-_]scm|hatch-vcs", builders):
            yield "export SETUPTOOLS_SCM_PRETEND_VERSION=0.0.0"

    def _opencv_libraries(self) -> Iterator[str]:
        if not self._versions.keys().isdisjoint({"opencv-python", "opencv-contrib-python", "ultralytics"}):
            yield "ldconfig -p | grep libGL.so.1 || " + _APT % "libgl1 libglib2.0-0"

    def _text(self) -> str:
        source = str(self._source)
        if source == self._requirements:
            return "\n".join(requirements.requirement_lines(self._project, source))
        return self._project.text(source)

    def _caveats(self, own_environment: bool) -> Iterator[str]:
        image = self._image
        if own_environment and "torch" in self._versions:
            yield "uv makes an environment of its own, so each job downloads torch."
        elif self._replaces_torch():
            yield f"{self._source} asks for torch{self._torch}, so each job replaces the image's {image.torch}."
        if not own_environment and not image.has_python(self._python):
            yield f"The project asks for Python {self._python}, and the image has {image.python}."
        compiled = [name for name in _NEEDS_NVCC if name in self._versions]
        if compiled and image.name.endswith("-runtime"):
            yield f"The image has no nvcc to build {listed(compiled)}. Its -devel tag has, in place of -runtime."
        if not self._source and (unknown := sorted(self._imports - PACKAGES.keys())):
            yield f"No file lists the dependencies. `setup` should install what provides {listed(unknown)}."
