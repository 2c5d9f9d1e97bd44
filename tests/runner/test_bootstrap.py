"""The bootstrap, and the images that the runner must start in."""

import ast
import datetime
import hashlib
import ipaddress
import json
import ssl
import sys
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import gpubatch.runner
from gpubatch.runner.bundle import bootstrap_command, bootstrap_variables, runner_bundle
from gpubatch.runner.s3.client import S3, Location, S3Error
from tests.runner.container import OUTPUTS, script
from tests.runner.pythons import find_python, this_python
from tests.runner.strict_s3 import Reply, StrictS3, error


def test_the_bootstrap_is_a_small_command_that_batch_leaves_alone():
    command = bootstrap_command()

    assert (
        len(json.dumps([command, bootstrap_variables()])) < 8192 / 2
    )  # ECS allows 8,192 for all of the overrides
    assert all(argument and "Ref::" not in argument for argument in command)


def test_the_bundle_is_named_by_its_content():
    bundle = runner_bundle()

    assert bundle.sha256 == hashlib.sha256(bundle.content).hexdigest()
    assert bundle == runner_bundle.__wrapped__()


def test_the_runner_is_python_3_7_and_imports_only_the_standard_library():
    imported = set()
    for path in Path(gpubatch.runner.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 7))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])

    assert imported and imported <= sys.stdlib_module_names


@pytest.mark.parametrize("version", ["3.7", "3.9", "3.13", "this"])
def test_a_job_runs_on_each_python_whatever_the_images_locale_and_variables(container, s3, version):
    python = this_python() if version == "this" else find_python(version)
    if not python:
        pytest.skip(f"Python {version} is not installed")
    container.use_python(python)
    container.user = None
    (container.bin / "json.py").write_text("raise SystemExit('the image shadows a module')")
    container.env.update(LC_ALL="POSIX", PYTHONPATH=str(container.bin), http_proxy="http://127.0.0.1:9")
    container.env.update(AWS_ENDPOINT_URL_S3=s3.url + "/", AWS_ENDPOINT_URL="http://127.0.0.1:9")
    s3.put("in/日本語.txt", b"text")

    outcome = container.run(
        script("""
            os.rename(os.environ["GPUBATCH_INPUT"], out / Path(os.environ["GPUBATCH_INPUT"]).name)
            (out / "result.json").write_text("[" * 200_000)
        """),
        input={"uri": "s3://stack/in/日本語.txt", "version_id": None},
        code=container.ship(("a.py", b"")),
        env={"PYTHONPATH": ""},
    )

    assert outcome.exit_code == 0
    assert s3.under(OUTPUTS)["日本語.txt"] == b"text"
    assert "nested" in outcome.report["warnings"][0]


def test_whole_jobs_are_tested_on_python_3_7_as_a_user_other_than_root(container):
    if not find_python("3.7"):
        pytest.skip("Python 3.7 is not installed")

    version, user = container.run(script("result([sys.version_info[:2], os.getuid()])")).report["result"]

    assert version == [3, 7]
    assert user != 0


def test_python_3_6_is_told_that_it_is_too_old(container):
    if not find_python("3.6"):
        pytest.skip("Python 3.6 is not installed")
    container.use_python(find_python("3.6"))
    container.user = None

    outcome = container.run(script("pass"))

    assert outcome.exit_code == 1
    assert outcome.log.startswith("gpubatch: the runner needs Python 3.7 or later")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_file_larger_than_the_runners_memory_goes_down_and_up(container, s3):
    data = b"".join(bytes([number]) * 2**20 for number in range(150))
    s3.put("big.bin", data)
    container.write_manifest(
        script("os.rename(os.environ['GPUBATCH_INPUT'], out / 'big.bin')"),
        input={"uri": "s3://stack/big.bin", "version_id": None},
    )

    container.start(["/bin/sh", "-c", 'ulimit -d 131072 && exec "$@"', "sh", *bootstrap_command()])

    assert container.wait().exit_code == 0
    assert hashlib.sha256(s3.under(OUTPUTS)["big.bin"]).digest() == hashlib.sha256(data).digest()


def test_the_bootstrap_outlasts_a_slow_credentials_endpoint_and_a_broken_download(container, s3):
    s3.credential_failures = 1
    s3.when(lambda request: "runner" in request.key, lambda _: Reply(body=b"x" * 100, cut_after=10))

    assert container.run(script("result(1)")).report["result"] == 1


def test_a_runner_that_does_not_match_its_hash_is_not_run(container, s3):
    s3.put(f"system/runner/{runner_bundle().sha256}", b"print('ran')")

    outcome = container.run(script("pass"))

    assert outcome.exit_code == 1
    assert outcome.log.endswith("does not match its hash\n")


def test_a_refused_runner_is_one_line_and_no_traceback(container, s3):
    s3.when(lambda request: True, lambda _: error(403, "AccessDenied"))

    outcome = container.run(script("pass"))

    [line] = outcome.log.splitlines()
    assert line.startswith("gpubatch: could not fetch the runner") and "403" in line


@pytest.fixture
def s3_over_tls(container):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=loopback")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    path = container.bin / "loopback.pem"
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + secret)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(path)
    with StrictS3(tls) as server:
        server.objects, server.credentials = container.s3.objects, container.s3.credentials
        container.env["AWS_ENDPOINT_URL"] = server.url
        yield server


def test_a_job_runs_over_tls(container, s3_over_tls):
    container.env["SSL_CERT_FILE"] = str(container.bin / "loopback.pem")

    assert container.run(script("(out / 'big').write_bytes(b'x' * 3_000_000)")).exit_code == 0
    assert [len(put.body) for put in s3_over_tls.calls("PUT", OUTPUTS)] == [3_000_000]


def test_an_image_that_trusts_no_certificate_is_told_what_to_install(container, s3_over_tls):
    outcome = container.run(script("pass"))
    with pytest.raises(S3Error) as refusal:
        S3(container.env).get(Location("stack", "key"))

    assert outcome.log.endswith("Install ca-certificates in the image.\n")
    assert "ca-certificates" in refusal.value.fix
