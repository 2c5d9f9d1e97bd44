"""What a cache must never hold, since every job of the stack can read it."""

from __future__ import annotations

import contextlib
import os
import re
from typing import Iterable, Mapping

MIN_SECRET_BYTES = 8  # Shorter text is found by chance in any large file.
# It takes in every name that `is_secret_name` does in domain/workload/secrets.py, and a test keeps it so.
_SECRET_NAME = re.compile(
    r"TOKEN(?!I[SZ]ER)|SECRET|PASSWORD|(API|ACCESS|PRIVATE|AUTH)[_-]?KEY"
    r"|(^|[_-])(PASSWD|PASS|CREDENTIALS?)$|[_-]PWD$|(AI|WANDB|HF|AWS|LICENSE)_KEY$",
    re.IGNORECASE,
)
_LOGIN = re.compile(rb"://[^/\s:@]*:([^/\s@]+)@")
_PRIVATE = re.compile(
    r"/(\.(aws|azure|docker|gnupg|kaggle|kube|ssh)|\.config/(gcloud|gh)|auth\.conf\.d|\.modelscope)(/|$)"
    r"|/(\.?token|stored_tokens|[._]netrc|\.git-credentials|\.pypirc|\.npmrc|\.env|\.env\.\w+|\.envrc|kaggle\.json"
    r"|auth\.(conf|toml)|\.?credentials(\.(json|toml))?|id_(rsa|ecdsa|ed25519)"
    r"|rclone\.conf|\.s3cfg|\.boto|\.pgpass|\.vault-token)$"
)
_MAY_HOLD_A_LOGIN = re.compile(
    r"/(pip\.(conf|ini)|uv\.toml|\.condarc|\.gitconfig|\.git/config|etc/apt/.*\.list)$"
)


def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not name.startswith("GPUBATCH_PARAM")


class Secrets:
    def __init__(self, environment: Mapping[str, str], names: Iterable[str], token_files: list[str]) -> None:
        self._token_files = token_files
        wanted = {*names, *filter(_is_secret_name, environment)}
        self._values = {os.fsencode(environment[name]).strip() for name in wanted if name in environment}
        for value in environment.values():
            self._values.update(_LOGIN.findall(os.fsencode(value)))

    def values(self) -> list[bytes]:
        """The job may have logged in since it started."""
        values = set(self._values)
        for path in self._token_files:
            with contextlib.suppress(OSError), open(path, "rb") as file:
                values.add(file.read(4096).strip())
        return [value for value in values if len(value) >= MIN_SECRET_BYTES]

    def is_private(self, path: str, *, installed: bool = False) -> bool:
        """By its name. A package may have a file of any name."""
        if path in self._token_files:
            return True
        if _MAY_HOLD_A_LOGIN.search(path) and os.path.isfile(path):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                return bool(re.search(rb"://[^/\s@]+@|(?i:authorization|password)", file.read(65536)))
        in_package = re.search(r"/(lib\w*|share|include)/" if installed else r"/(site|dist)-packages/", path)
        # A folder holds nothing itself, and a virtual environment is often named .env.
        return bool(_PRIVATE.search(path)) and not in_package and not os.path.isdir(path)
