"""One attempt at a job: an ECS task whose containers are local processes."""

import contextlib
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from botocore.exceptions import ClientError

from gpubatch_local.account.basics import Connections, Timing
from gpubatch_local.account.execution import sandbox, secrets, task_metadata
from gpubatch_local.account.execution.images import Images
from gpubatch_local.account.execution.log_stream import LogStream
from gpubatch_local.account.execution.metadata import InstanceMetadata
from gpubatch_local.wire.server import Request, Response

_INIT = Path(__file__).with_name("init.py")
_FLUSH_SECONDS = 0.2
_STRAGGLER_SECONDS = 20  # except on Linux, a process can outlive its container and hold the output open
_EXITED = "Essential container in task exited"
FAILED_TO_START = "Task failed to start"


@dataclass(frozen=True)
class ContainerSpec:
    name: str
    image: str
    command: list[str]
    environment: dict[str, str]
    secrets: dict[str, str]
    essential: bool
    stop_timeout: float
    log_options: dict[str, str]
    log_stream: str
    init: bool
    registry_secret: str | None
    mount_points: list[str]


@dataclass(frozen=True)
class TaskSpec:
    id: str
    containers: list[ContainerSpec]
    job_role: str | None
    execution_role: str | None
    metadata: dict[str, str]  # the host's, by path under meta-data/


@dataclass(frozen=True)
class ContainerExit:
    code: int | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Outcome:
    reason: str
    exits: dict[str, ContainerExit] = field(default_factory=dict)
    stopped: bool = False  # it was told to stop while it still ran


class _CannotStartError(Exception):
    def __init__(self, container: ContainerSpec, why: str, kind: str = "CannotStartContainerError") -> None:
        reason = f"{kind}: Error response from daemon: {why}"
        self.outcome = Outcome(FAILED_TO_START, {container.name: ContainerExit(reason=reason)})


class _Container:
    """A running command, under `init.py`, which is controlled through its standard input."""

    def __init__(
        self,
        spec: ContainerSpec,
        command: list[str],
        variables: dict[str, str],
        folder: Path,
        log: LogStream,
        wake: threading.Event,
    ) -> None:
        self.spec = spec
        self.log = log
        self.code: int | None = None
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", str(_INIT), *(["--init"] if spec.init else []), *command],
            env=variables,
            cwd=folder / "work",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert self._process.stdin
        self._control = self._process.stdin
        threading.Thread(target=self._follow, args=(wake,), name="container-output", daemon=True).start()

    def terminate(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._control.write(b".")
            self._control.flush()

    def kill(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._control.close()

    def _follow(self, wake: threading.Event) -> None:
        assert self._process.stdout
        reader = threading.Thread(target=self.log.copy_from, args=(self._process.stdout,), daemon=True)
        reader.start()
        code = self._process.wait()
        reader.join(_STRAGGLER_SECONDS)
        self.code = code
        wake.set()


class Task:
    def __init__(
        self, spec: TaskSpec, connections: Connections, folder: Path, timing: Timing, images: Images
    ) -> None:
        self._spec = spec
        self._images = images
        self._connections = connections
        self._folder = folder
        self._timing = timing
        self.metadata = InstanceMetadata(spec.metadata)
        self._containers: list[_Container] = []
        self._never_started: dict[str, ContainerExit] = {}  # containers that are not essential
        self._wake = threading.Event()
        self._stop_reason: str | None = None
        self._lost_reason: str | None = None

    def stop(self, reason: str) -> None:
        """SIGTERM now, SIGKILL after the grace period."""
        if self._stop_reason is None:
            self._stop_reason = reason
            self._wake.set()

    def lose(self, reason: str) -> None:
        """Ends it as a vanished host would: no warning, and no exit code."""
        self._lost_reason = reason
        self._wake.set()

    def run(self, started: Callable[[], None]) -> Outcome:
        """Returns when every process is gone and every line is in CloudWatch."""
        if self._lost_reason:
            return Outcome(self._lost_reason)
        with self.metadata.serving(self._answer) as metadata_url:
            return self._run(started, metadata_url)

    def _run(self, started: Callable[[], None], metadata_url: str) -> Outcome:
        try:
            for spec in self._spec.containers:
                with self._unless_optional(spec):
                    self._pull(spec)
            prepared = [
                (spec, self._variables(spec, metadata_url), self._open_log(spec))
                for spec in self._spec.containers
                if spec.name not in self._never_started
            ]
            for spec, variables, log in prepared:
                with self._unless_optional(spec):
                    self._start(spec, variables, log)
            started()
            return self._supervise()
        except secrets.SecretError as error:
            return Outcome(str(error))
        except _CannotStartError as error:
            return error.outcome
        finally:
            for container in self._containers:
                container.kill()
            while self._running():
                self._wait()
            self._flush()
            shutil.rmtree(self._folder, ignore_errors=True)

    @contextlib.contextmanager
    def _unless_optional(self, spec: ContainerSpec) -> Iterator[None]:
        """The agent takes a container that could not start for STOPPED, which meets a dependency on its START."""
        try:
            yield
        except _CannotStartError as error:
            if spec.essential:
                raise
            self._never_started |= error.outcome.exits

    def _answer(self, request: Request) -> Response:
        if request.path != f"{task_metadata.PATH}/task":
            return self.metadata.answer(request)
        codes = {one.spec.name: one.code for one in self._containers}
        stopped = {name: code for name, code in codes.items() if code is not None}
        running = [name for name in codes if name not in stopped]
        return task_metadata.task_response(running, {**dict.fromkeys(self._never_started), **stopped})

    def _pull(self, spec: ContainerSpec) -> None:
        login, role = None, self._spec.execution_role
        if spec.registry_secret and role:
            login = secrets.registry_login(
                spec.registry_secret, self._connections.role_client(role, "secretsmanager")
            )
        if refusal := self._images.named(spec.image).refusal(spec.image, login):
            # The agent resolves a tag to its digest before it pulls, so that step is the first to fail.
            kind = "CannotPullContainerError" if "@" in spec.image else "CannotPullImageManifestError"
            raise _CannotStartError(spec, refusal, kind)

    def _variables(self, spec: ContainerSpec, metadata_url: str) -> dict[str, str]:
        variables = sandbox.prepare(self._folder / spec.name) | {
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": metadata_url,
            task_metadata.VARIABLE: metadata_url + task_metadata.PATH,
        }
        if self._spec.job_role:
            variables.update(self._connections.container_env(self._spec.job_role))
        variables.update(spec.environment)
        if role := self._spec.execution_role:
            for name, source in spec.secrets.items():
                variables[name] = secrets.resolve(source, lambda to: self._connections.role_client(role, to))
        return variables

    def _open_log(self, spec: ContainerSpec) -> LogStream:
        role, group = self._spec.execution_role, spec.log_options["awslogs-group"]
        logs = self._connections.role_client(role, "logs") if role else self._connections.client("logs")
        try:
            create = spec.log_options.get("awslogs-create-group") == "true"
            return LogStream(logs, group, spec.log_stream, create_group=create)
        except ClientError as error:
            why = "failed to initialize logging driver: failed to create Cloudwatch log stream"
            raise _CannotStartError(spec, f"{why}: {secrets.describe(error)}") from None

    def _start(self, spec: ContainerSpec, variables: dict[str, str], log: LogStream) -> None:
        command = [*self._images.named(spec.image).entrypoint, *spec.command]
        if not command:
            raise _CannotStartError(
                spec, "no command specified (the local stack does not read the image's own)"
            )
        if not (spec.init or shutil.which(command[0], path=variables["PATH"])):
            why = f'exec: "{command[0]}": executable file not found in $PATH'
            raise _CannotStartError(spec, f"unable to start container process: {why}")
        log.write(f"[local stack] The image {spec.image} is not used: the command runs as a local process.")
        for path in spec.mount_points:
            log.write(f"[local stack] Nothing is mounted at {path}: the command sees this machine's.")
        try:
            self._containers.append(
                _Container(spec, command, variables, self._folder / spec.name, log, self._wake)
            )
        except (OSError, ValueError) as error:  # such as a NUL in an argument
            raise _CannotStartError(spec, f"unable to start container process: {error}") from None

    def _supervise(self) -> Outcome:
        while not (self._stop_reason or self._lost_reason or self._essential_exited()):
            self._wait()
        stop_reason = None if self._essential_exited() else self._stop_reason
        if not self._lost_reason:
            self._stop_containers()
        if self._lost_reason:
            return Outcome(self._lost_reason)
        exits = {container.spec.name: ContainerExit(container.code) for container in self._containers}
        return Outcome(stop_reason or _EXITED, exits | self._never_started, stopped=stop_reason is not None)

    def _stop_containers(self) -> None:
        asked_at = time.monotonic()
        for container in self._running():
            container.terminate()
        while self._running() and not self._lost_reason:
            for container in self._running():
                if time.monotonic() - asked_at >= container.spec.stop_timeout * self._timing.limit_second:
                    container.kill()
            self._wait()

    def _running(self) -> list[_Container]:
        return [container for container in self._containers if container.code is None]

    def _essential_exited(self) -> bool:
        return any(container.spec.essential and container.code is not None for container in self._containers)

    def _wait(self) -> None:
        self._wake.wait(_FLUSH_SECONDS)
        self._wake.clear()
        self._flush()

    def _flush(self) -> None:
        for container in self._containers:
            container.log.flush()
