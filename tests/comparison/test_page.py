"""`diff --html`, read back by Python's HTML parser and by Pillow."""

import base64
import io
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import stridewise as sw
from stridewise.cli import app


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, name, attributes):
        self.tags.append((name, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def all(self, wanted):
        return [attributes for name, attributes in self.tags if name == wanted]

    def images(self):
        data = (base64.b64decode(image["src"].partition(",")[2]) for image in self.all("img"))
        return [np.asarray(Image.open(io.BytesIO(png)).convert("RGB")) for png in data]


def page_of(tmp_path, reference, other):
    sw.compare_runs(reference, other).save_html(tmp_path / "report.html")
    return Page(tmp_path / "report.html")


def marked(image):
    """Return the pixels that differ from the first."""
    return np.argwhere((image != image[0, 0]).any(2)).tolist()


def test_the_command_writes_a_page_that_shows_the_fault(tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reference = {name: rng.normal(size=(1, 6, 9, 7)).astype("f4") for name in "zyx"}
    port = {name: reference[name].copy() for name in "zy"}
    port["y"][0, 4, 2, 5] += 9
    np.savez("ref.npz", **reference)
    np.savez("dev.npz", **port)
    assert CliRunner().invoke(app, "diff ref.npz dev.npz --html r.html").exit_code == 1
    page = Page(tmp_path / "r.html")
    assert [row.get("class") for row in page.all("tr")] == [None, "good", "bad blamed", "absent"]
    equal, bad, _ = (float(dot["cy"]) for dot in page.all("circle"))
    assert equal < bad and "[0, 4, :, :]" in page.texts
    _, _, errors = page.images()
    assert errors.shape[:2] == (9, 7) and marked(errors) == [[2, 5]]


def test_names_stay_text_and_nothing_is_fetched(tmp_path, rng):
    name, x = '"></title><script src=x>&amp;', rng.normal(size=(8, 8))
    page = page_of(tmp_path, {"z": x, name: x, "\ud800\x1b": x}, {"z": x, name: -x})
    assert name in page.texts and r"\ud800\x1b" in page.texts and not page.all("script")
    links = [tag[key] for _, tag in page.tags for key in ("src", "href") if key in tag]
    assert links and all(link.startswith(("#", "data:image/png")) for link in links)


def test_one_wrong_element_of_a_large_plane_shows(tmp_path):
    x = np.ones((500, 800), "f4")
    wrong = x.copy()
    wrong[301, 604] = np.nan
    assert marked(page_of(tmp_path, {"x": x}, {"x": wrong}).images()[2]) == [[301 // 2, 604 // 3]]


@pytest.mark.parametrize("dtype", ["f2", "i8", "c8", "bool"])
@pytest.mark.parametrize("shape", [(), (500,), (2, 40, 1, 1), (20, 20, 3), (2, 3, 2, 4, 5)])
def test_any_tensor_is_drawn(tmp_path, rng, shape, dtype):
    x = rng.integers(1, 9, shape).astype(dtype)
    page = page_of(tmp_path, {"x": x}, {"x": np.zeros_like(x)})
    assert page.images() and not any("nan" in str(tag.get("y")) for _, tag in page.tags)


@pytest.mark.parametrize(("other", "title"), [((3, 4), "The runs match"), ((5,), "x")])
def test_a_page_may_have_nothing_to_draw(tmp_path, other, title):
    page = page_of(tmp_path, {"x": np.ones((3, 4))}, {"x": np.ones(other)})
    assert title in page.texts and not page.all("img")
