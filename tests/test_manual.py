"""The manual's code runs and prints what is shown, and its links and names lead somewhere."""

import re
import subprocess
import sys
from functools import reduce
from pathlib import Path

import pytest
from typer.testing import CliRunner

import stridewise as sw
from stridewise.cli import app
from tests.cuda.conftest import nvrtc, stand_in  # noqa: F401 (fixtures)
from tests.runtime.children import run_python

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# tests/devices runs devices.md, and the others have tests of their own below.
RUN_APART = ("README.md", "cuda.md", "devices.md", "dumping.md")


def found_in(page, pattern):
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def code_of(page):
    return "\n".join(found_in(page, r"^```python\n(.*?)^```"))


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def run(code, folder):
    printed = run_python(f"{code}\nprint('reached the end')", cwd=folder)
    assert printed.endswith("reached the end")
    return printed


@each_of([page for page in PAGES if code_of(page) and page.name not in RUN_APART])
def test_the_code_on_a_page_runs_and_prints_what_follows_it(page, tmp_path):
    printed = run(code_of(page), tmp_path)
    for shown in found_in(page, r"^```\n\n```text\n(.*?)^```"):
        assert shown.strip() in printed


def test_the_readme_runs_and_its_command_prints_what_is_shown(tmp_path, monkeypatch):
    run(code_of(ROOT / "README.md"), tmp_path)
    monkeypatch.chdir(tmp_path)
    [(arguments, shown)] = found_in(ROOT / "README.md", r"^\$ stridewise (.*?)\n(.*?)^```")
    assert CliRunner().invoke(app, arguments).output == shown


def test_the_page_on_cuda_runs_on_the_stand_in(request):
    setting = [
        "from tests.cuda.stand_in import StandIn",
        "from tests.cuda.test_sharing import Foreign",
        f"surface = Foreign(StandIn({str(request.getfixturevalue('stand_in'))!r}))",
        "frames, address, stream = sw.ones(3), surface.address, surface.stream",
    ]
    run("\n".join([*setting, code_of(ROOT / "docs" / "cuda.md"), "assert z.sum() == 9"]), ROOT)


@pytest.mark.filterwarnings(
    "ignore::DeprecationWarning"
)  # of the exporter that needs no onnxscript
@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino", "ncnn"])
def test_the_page_on_dumping_runs(runtime, torch, tmp_path, monkeypatch):
    pytest.importorskip(runtime)  # the last two come with the benchmark only
    monkeypatch.chdir(tmp_path)
    recording, *others = found_in(ROOT / "docs" / "dumping.md", r"^```python\n(.*?)^```")
    exec(recording, names := {})
    torch.onnx.export(names["net"], (names["x"],), "model.onnx", input_names=["x"], dynamo=False)
    if runtime == "ncnn":
        subprocess.run([Path(sys.executable).with_name("pnnx"), "model.onnx"], check=True)
    [dumping] = (code for code in others if f"import {runtime}\n" in code)
    exec(dumping, names)
    assert len(sw.load_all(f"{runtime}.safetensors")) >= len(names["seen"]) == 2


def anchors_of(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_of(PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    def is_broken(name, anchor):
        target = page.parent / name if name else page
        return not target.exists() or (anchor and anchor not in anchors_of(target))

    links = found_in(page, r"\]\(([^):#]*)(?:#([^)]*))?\)")
    assert [link for link in links if is_broken(*link)] == []


def test_the_readme_links_to_every_page():
    linked = found_in(ROOT / "README.md", r"^\| \[[^]]*\]\(docs/([\w-]+\.md)\)")
    assert sorted(linked) == [page.name for page in PAGES[1:]]


@each_of(PAGES)
def test_the_names_on_a_page_exist(page):
    modules = {"sw": sw, "F": sw.nn.functional}
    for module, path in found_in(page, r"\b(sw|F)\.(\w+(?:\.\w+)*)"):
        reduce(getattr, path.split("."), modules[module])
