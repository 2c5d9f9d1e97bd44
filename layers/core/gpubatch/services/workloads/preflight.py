"""What apply looks up in the account, so that a fault shows now and not in the first job.

Only a definite answer refuses a workload. A check that could not be made becomes a warning.
"""

from gpubatch.domain.base.errors import CallFailed, FieldError, Invalid, Refused, checking
from gpubatch.domain.base.locations import code_key
from gpubatch.domain.base.validation import dotted
from gpubatch.domain.job.holds import budget_warnings
from gpubatch.domain.job.job import to_datetime
from gpubatch.domain.launch.batch_requests import pinned_image, secret_arn
from gpubatch.domain.launch.growth import ceiling_warnings
from gpubatch.domain.launch.mount_targets import network_warnings
from gpubatch.domain.launch.plan import cost_of, need_of
from gpubatch.domain.launch.volumes import FileSystem, arn_of, grant_command
from gpubatch.domain.workload.registries import registry_secrets
from gpubatch.domain.workload.secrets import secret_name
from gpubatch.domain.workload.spec import RequestSpec, WorkloadSpec
from gpubatch.domain.workload.trigger_placeholders import text_warnings
from gpubatch.domain.workload.workload_rules import spent_schedules
from gpubatch.services.backend import Backend
from gpubatch.services.jobs.inputs import input_exists

PLATFORM = "linux/amd64"


def preflight(
    backend: Backend, workload: WorkloadSpec, pins: dict[str, str], *, dry_run: bool
) -> tuple[dict[str, str], list[str]]:
    """The digests of its ECR images, and warnings. Raises `Invalid`.

    An image in `pins` keeps that digest, wherever its tag points now.
    """
    checks = _Checks(backend, pins)
    if workload.code_sha256 and not dry_run:
        checks.code(workload.code_sha256)
    checks.image("image", workload.image)
    for position, sidecar in enumerate(workload.sidecars):
        checks.image(dotted("sidecars", position, "image"), sidecar.image)
    for bucket, field in _buckets(backend, workload).items():
        checks.bucket(field, bucket)
    mounts = {
        FileSystem.named(backend.stack, one.file_system): path
        for path, one in (workload.mounts or {}).items()
    }
    for system, path in mounts.items():
        checks.file_system(dotted("mounts", path), system)
    checks.errors += spent_schedules(workload, to_datetime(backend.now()))
    if checks.errors:
        raise Invalid(checks.errors)
    for name, place in (workload.inputs or {}).items():
        checks.named_input(name, place)
    for name, reference in workload.secrets.items():
        checks.secret(name, reference)
    for _, image, arn in registry_secrets(workload):
        checks.secret(f"pulling {image}", arn)
    for field, reference in workload.webhook.secrets.items() if workload.webhook else ():
        checks.secret(f"webhook.{field}", reference, "Nothing is delivered")
    checks.warnings += text_warnings(workload)
    checks.placement(workload)
    return checks.digests, checks.warnings


def turn_on_upload_events(backend: Backend, workload: WorkloadSpec) -> list[str]:
    notices = []
    for position, trigger in enumerate(workload.triggers):
        bucket = trigger.upload.bucket if trigger.upload else None
        if bucket is None or bucket == backend.stack.bucket:
            continue
        try:
            if backend.storage.turn_on_events(bucket):
                notices.append(
                    f"Turned on EventBridge events for {bucket}. S3 can take five minutes to start them."
                )
        except CallFailed as error:
            if error.transient:
                raise
            raise Invalid.at(
                dotted("triggers", position, "upload", "bucket"),
                f"can't be made to send its events ({error.code}: {error.message}); let the stack's API role "
                "get and put the bucket's notification configuration",
            ) from None
    return notices


def _buckets(backend: Backend, workload: WorkloadSpec) -> dict[str, str]:
    """Those of the user's own, each with a field that names it."""
    fields = {backend.stack.locate(workload.output).bucket: "output"} if workload.output else {}
    for position, trigger in enumerate(workload.triggers):
        if trigger.upload and trigger.upload.bucket:
            fields[trigger.upload.bucket] = dotted("triggers", position, "upload", "bucket")
        elif trigger.schedule and trigger.schedule.input:
            fields[backend.stack.locate(trigger.schedule.input).bucket] = dotted(
                "triggers", position, "schedule", "input"
            )
    for name, place in (workload.inputs or {}).items():
        fields[backend.stack.locate(place).bucket] = dotted("inputs", name)
    fields.pop(backend.stack.bucket, None)
    return fields


class _Checks:
    def __init__(self, backend: Backend, pins: dict[str, str]) -> None:
        self._backend, self._pins = backend, pins
        self.errors: list[FieldError] = []
        self.warnings: list[str] = []
        self.digests = dict(pins)

    def code(self, sha256: str) -> None:
        place = self._backend.stack.own(code_key(sha256))
        if not self._backend.storage.exists(place):
            self.errors.append(FieldError("code", f"is not at {place.uri}; `gpubatch apply` ships it first"))

    def image(self, field: str, image: str) -> None:
        if not self._backend.registry.knows(image):
            return
        with checking(f"whether {image} exists and is for {PLATFORM}", self.warnings.append):
            pin = self._pins.get(image)
            found = self._backend.registry.find(pinned_image(image, pin) if pin else image)
            if found is None:
                gone = f"was pinned to {pin}, which ECR no longer has; push that image again"
                missing = "is not in ECR; check the repository and tag, or push it"
                self.errors.append(FieldError(field, gone if pin else missing))
                return
            self.digests[image] = found.digest
            if found.platforms is None:
                self.warnings.append(f"Not checked: whether {image} is for {PLATFORM}.")
            elif PLATFORM not in found.platforms:
                built_for = ", ".join(found.platforms) or "no platform"
                fix = f"build it with `docker build --platform {PLATFORM}`"
                self.errors.append(
                    FieldError(field, f"is for {built_for}, but the hosts are {PLATFORM}; {fix}")
                )

    def bucket(self, field: str, bucket: str) -> None:
        stack = self._backend.stack
        with checking(f"access to {bucket}", self.warnings.append):
            try:
                region = self._backend.storage.region_of(bucket)
            except CallFailed as error:
                if not error.denied:
                    raise
                # S3 gives the same bare 403 for both.
                fault = (
                    "which denies access to this stack; let its policy allow the stack's roles, or, if it is "
                    "another account's Requester Pays bucket, copy the data to a bucket of your own"
                )
            else:
                if region == stack.region:
                    return
                fault = (
                    f"which is in {region}; use one in {stack.region}" if region else "which does not exist"
                )
            self.errors.append(FieldError(field, f"names {bucket}, {fault}"))

    def file_system(self, field: str, system: FileSystem) -> None:
        stack = self._backend.stack
        with checking(f"whether the hosts can reach {system.id}", self.warnings.append):
            if network := self._backend.storage.mount_network(system, stack.subnets):
                self.warnings += network_warnings(stack, system, network)
            elif system.is_efs:
                grant = grant_command(stack, arn_of(stack, "s3files", system.id))
                fault = (
                    f"which is no EFS file system in {stack.region}. If it is one of S3 Files, run: {grant}"
                )
                self.errors.append(FieldError(field, f"names {system.id}, {fault}"))
            else:
                self.errors.append(FieldError(field, f"names {system.id}, which does not exist"))

    def named_input(self, name: str, place: str) -> None:
        """Only a warning: it may be uploaded later, and a request may replace it."""
        source = self._backend.stack.locate(place)
        with checking(f"whether the input {name} exists", self.warnings.append):
            if not input_exists(self._backend, source):
                self.warnings.append(
                    f"There is nothing at {source.uri} yet. Jobs that need it as the input {name} are refused "
                    "until there is."
                )

    def secret(self, name: str, reference: str, effect: str = "Jobs can't start") -> None:
        with checking(f"whether the secret for {name} exists", self.warnings.append):
            stack = self._backend.stack
            if not self._backend.secrets.exists(secret_arn(stack, reference)):
                self.warnings.append(f"The secret for {name} does not exist yet. {effect} until it does.")
                if own := secret_name(stack.name, reference):
                    self.warnings.append(
                        f"To set the secret for {name}: {stack.command(f'secret set {own}')}"
                    )

    def placement(self, workload: WorkloadSpec) -> None:
        """Only a warning: a request may ask for other resources, and a quota may be on its way."""
        try:
            choice = self._backend.placer.place(need_of(workload, RequestSpec(workload=workload.name)))
            self.warnings += ceiling_warnings(workload, choice.placement)
            cost = cost_of(choice, workload, workload.timeout)
            self.warnings += budget_warnings(self._backend.stack, cost.max_usd)
        except Refused as refused:
            why = refused.diagnosis
            self.warnings.append(f"As it stands, its jobs can't run. {why.summary} ({why.cause})\n{why.fix}")
