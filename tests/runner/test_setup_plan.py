"""Which `setup` lines may run beside the download of the inputs, and which may be skipped."""

import pytest

from gpubatch.domain.workload.commands import command_pieces, split_command
from gpubatch.runner.cache.keys import reads_of
from gpubatch.runner.cache.setup_plan import plan_setup

FILES = {
    "requirements.txt": "\ufefftimm==1.0 # models\r\n-r more/base.txt\r\n--extra-index-url https://a.example/x\r\n",
    "more/base.txt": "numpy>=2,<3 ; python_version > '3.9' \\\n  --hash=sha256:00\n",
    "editable.txt": "-e .\n",
    "branch.txt": "tool @ git+https://a.example/tool@main\n",
    "from-input.txt": "-f ${GPUBATCH_INPUT}\nmine\n",
    "loop.txt": "-r loop.txt\n",
    "wheels/mine-1-py3-none-any.whl": "zip",
    "environment.yml": "channels:\n  - conda-forge\ndependencies:\n  - python=3.11\n  - pip:\n    - timm\n",
    "local.yml": "dependencies:\n  - pip:\n    - -e .\n",
    "pyproject.toml": "[project]\nname = 'mine'\n",
    "old/setup.py": "",
    "setup.sh": 'cd "$(dirname "$0")"\n. more/tools.sh\n',
    "more/tools.sh": "pip install -r base.txt torch==$GPUBATCH_PARAM_VERSION\n",
    "unpack.sh": 'tar xf "$GPUBATCH_INPUT"\n',
    "train.py": "import os; os.environ['GPUBATCH_INPUT']\n",
}


@pytest.fixture
def project(folder):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


def read(project, text, **params):
    params = {"version": "2", "lr": "1", **params}
    setup = command_pieces(split_command(text), {f"params.{name}": value for name, value in params.items()})
    environment = {f"GPUBATCH_PARAM_{name.upper()}": value for name, value in params.items()}
    plan = plan_setup(setup, environment, str(project))
    return plan, reads_of(setup, plan, environment, str(project))


@pytest.mark.parametrize(
    "text",
    [
        "pip install --quiet transformers==5.27.1 'jax[cuda12]>=0.4'",
        "python3 -m pip install -U pip && pip install -r requirements.txt > /dev/null 2>&1",
        "pip install wheels/mine-1-py3-none-any.whl --no-index -f wheels",
        "pip install git+https://a.example/tool@" + "a" * 40,
        "set -x\npython -m venv .venv # ours\nsource .venv/bin/activate\n.venv/bin/pip install \\\n  timm",
        'uv pip install --python "$(command -v python3)" torch==${{ params.version }}',
        "apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y git; rm -rf /var/lib/apt/lists/*",
        "ldconfig -p | grep libGL.so.1 || { apt-get update && apt-get install -y libgl1; }",
        "conda env create --quiet --prefix ./.conda-env --file environment.yml",
    ],
)
def test_installs_of_named_packages_may_be_skipped(project, text):
    plan, _ = read(project, text)

    assert plan.installs_only and plan.skippable


@pytest.mark.parametrize(
    "text",
    [
        "pip install -e .",
        "pip install '.[gpu]'",
        "pip install -r editable.txt",
        "pip install -r branch.txt",
        "pip install --upgrade transformers",
        "pip install -r https://a.example/requirements.txt",
        "apt-get update && apt-get upgrade -y",
        "pip install uv && python3 -m uv sync --frozen",
    ],
)
def test_installs_of_what_may_have_changed_run_again_but_need_no_input(project, text):
    plan, _ = read(project, text)

    assert plan.installs_only and not plan.skippable


@pytest.mark.parametrize(
    "text",
    [
        "bash setup.sh",
        "./pip install x",
        "python download.py",
        "pip install x && tar xf ${{ input }}",
        "pip install ${{ input }}",
        "pip install -f ../input mine",
        "pip install -r from-input.txt",
        "pip install -r missing.txt",
        "pip install -r loop.txt",
        "pip install ./old",
        "pip install wheels/*.whl",
        "pip install $(cat list)",
        "pip install $UNSET",
        "pip install x; server &",
        "echo 1 >> ~/.bashrc",
        "sudo apt-get install -y git",
        "conda env update -f local.yml",
    ],
)
def test_anything_else_waits_for_the_inputs_and_always_runs(project, text):
    plan, _ = read(project, text)

    assert not plan.installs_only and not plan.skippable


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("pip install -r requirements.txt", "more/base.txt"),
        ("PIP_CONSTRAINT=more/base.txt pip install x", "more/base.txt"),
        ("pip install -f wheels mine", "wheels/mine-1-py3-none-any.whl"),
        ("pip install -e .", "pyproject.toml"),
        ("conda env update", "environment.yml"),
        ("bash setup.sh", "more/base.txt"),
    ],
)
def test_a_file_that_setup_reads_renews_the_cache_and_the_training_script_does_not(project, text, name):
    _, before = read(project, text)

    (project / "train.py").write_text("print('edited')")
    assert read(project, text)[1] == before
    (project / name).write_text("# edited")
    assert read(project, text)[1] != before


@pytest.mark.parametrize(
    "text",
    [
        "pip install torch==${{ params.version }}",
        "pip install a; pip install b==${{ params.version }}",
        "./setup.sh",
    ],
)
def test_only_the_params_that_setup_uses_count(project, text):
    _, reads = read(project, text)

    assert read(project, text, lr="2")[1] == reads != read(project, text, version="3")[1]


@pytest.mark.parametrize("text", ["sh unpack.sh", "pip install ${{ input }}"])
def test_what_is_installed_from_an_input_is_for_that_job_only(project, text):
    assert read(project, text)[1].this_job_only


@pytest.mark.parametrize(
    ("text", "may_hide"),
    [
        ("pip install 'a; python_version > \"3\"'", False),
        ("apt-get update && apt-get install -y ffmpeg && pip install timm\n", False),
        ("apt-get update\napt-get install -y ffmpeg", False),
        ("apt-get update && apt-get install -y ffmpeg\npip install timm", True),
        ("pip install flash-attn || true", True),
        ("set +e; pip install a; pip install b", True),
        (["sh", "-c", "pip install a; pip install b"], True),
    ],
)
def test_a_setup_that_can_succeed_past_a_failed_install_is_known(project, text, may_hide):
    plan, _ = read(project, text)

    assert plan.skippable and plan.may_hide_a_failure == may_hide


def test_a_named_input_is_told_from_the_jobs_own(project):
    texts = ["bash unpack.sh", "ls ${{ input }}", "ls ${{ inputs.corpus }}", "ls $GPUBATCH_INPUTS_CORPUS"]

    assert [read(project, text)[1].main_input for text in texts] == [True, True, False, False]
