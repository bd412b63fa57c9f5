import re
from pathlib import Path

import pytest

from tests.runtime.children import run_python

ROOT = Path(__file__).parent.parent
# These pages need devices, whose own tests cover them.
FOR_DEVICES = ("cuda.md", "devices.md")


def code_of(page):
    return "\n".join(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    )


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_CODE = [page for page in PAGES if code_of(page) and page.name not in FOR_DEVICES]


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path):
    code = f"{code_of(page)}\nprint('reached the end')"
    assert run_python(code, cwd=tmp_path).endswith("reached the end")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    targets = re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
