import os
import tempfile
from pathlib import Path

import pytest

from gpubatch.runner.base.report import Report
from gpubatch.runner.s3.client import S3
from tests.runner.container import Container
from tests.runner.pythons import NOBODY, copy_for_anyone, find_python, this_python
from tests.runner.strict_s3 import StrictS3


@pytest.fixture
def s3():
    with StrictS3() as server:
        yield server


@pytest.fixture
def client(s3):
    return S3(s3.env, pause=lambda seconds: None)


@pytest.fixture
def report():
    return Report(attempt=1)


@pytest.fixture
def folder(tmp_path):
    path = tmp_path.resolve() / "folder"
    path.mkdir()
    return path


@pytest.fixture(scope="session")
def hardest_image():
    """Python 3.7 and a user other than root, as far as this machine allows."""
    python = find_python("3.7") or this_python()
    if os.getuid() != 0:
        yield python, None
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = copy_for_anyone(python, Path(folder))
        yield (copy, NOBODY) if copy else (python, None)


@pytest.fixture
def container(s3, hardest_image):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are closed to other users
        os.chmod(folder, 0o755)
        container = Container(s3, Path(folder), *hardest_image)
        yield container
        container.close()
