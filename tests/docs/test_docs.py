"""The manual is kept in step with the product."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import gpubatch
from gpubatch.client.workload_file import load_workload
from gpubatch_cli.deploy.parameters import declared
from gpubatch_cli.main import COMMANDS, SETTINGS, Gpubatch

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/**/README.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
REQUIRED = {"name": "example", "image": "python:3.12", "command": "train"}

SHOWN_WORKLOADS = [
    pytest.param(block, id=f"{page.relative_to(ROOT)}-{position}")
    for page in PAGES
    for position, block in enumerate(
        re.findall(r"^```yaml\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    )
    if "runs-on:" not in block  # That is a workflow of GitHub Actions.
]


def test_the_generated_tables_and_the_openapi_document_are_up_to_date():
    checked = subprocess.run(
        [sys.executable, ROOT / "scripts/generate_docs.py", "--check"], capture_output=True, text=True
    )
    assert (checked.returncode, checked.stderr) == (0, "")


@pytest.mark.parametrize("block", SHOWN_WORKLOADS)
def test_every_workload_that_is_shown_is_valid(block, tmp_path):
    missing = "".join(
        f"{name}: {value}\n"
        for name, value in REQUIRED.items()
        if not re.search(f"^{name}:", block, re.MULTILINE)
    )
    (tmp_path / "workload.yaml").write_text(missing + block)

    assert load_workload(tmp_path / "workload.yaml").workload.name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_that_is_shown_exists(name):
    group = Gpubatch(context_settings=SETTINGS)
    command = group.get_command(typer.Context(group), name)
    known = {option for one in command.params for option in (*one.opts, *one.secondary_opts)}

    shown = set()
    # A command ends with its line or its code span, or where a comment, a pipe or the job's own command begins.
    for arguments in re.findall(rf"(?:gpubatch |`){name}( [^`#|&\n]*)", MANUAL.replace("\\\n", "")):
        shown.update(re.findall(r" (--?[a-z][\w-]*)", re.sub(r"'.*?'|\".*?\"| -- .*", "", arguments)))

    assert shown - known == set()


def test_every_template_parameter_that_is_set_exists():
    shown = set(re.findall(r"--parameter '?(\w+)=", MANUAL))

    assert shown - set(declared()) == {"Name"}


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_the_python_page_lists_exactly_the_public_names():
    section = (ROOT / "docs/python.md").read_text().partition("## Public names")[2]
    listed = re.findall(r"`(\w+)`", section.split("\n\n")[2])
    exported = re.findall(r"import \w+ as (\w+)", Path(gpubatch.__file__).read_text())

    assert sorted(listed) == sorted(exported)
    assert all(isinstance(getattr(gpubatch, name), type) for name in listed)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
