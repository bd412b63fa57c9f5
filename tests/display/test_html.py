from xml.etree import ElementTree

import numpy as np
import pytest

import stridewise as sw


def texts(html, tag):
    return [element.text for element in ElementTree.fromstring(html).iter(tag)]


def test_a_notebook_gets_a_summary_and_a_table_for_each_channel():
    html = sw.arange(12).reshape(1, 2, 2, 3).to(layout="NHWC")._repr_html_()
    assert texts(html, "caption") == ["batch 0, channel 0", "batch 0, channel 1"]
    assert texts(html, "td") == list(map(str, range(12)))
    assert "int64 NHWC (1, 2, 2, 3)" in html
    assert "min 0, max 11, mean 5.5" in html


def test_pixels_put_the_channels_across():
    html = sw.to_html(np.arange(4).reshape(2, 1, 2), "pixels")
    assert texts(html, "td") == ["0", "2", "1", "3"]


def test_a_name_stays_text():
    x = sw.zeros(2)
    x.name = "<i>a & b</i>\x00"
    html = sw.to_html(x)
    assert texts(html, "i") == []
    assert texts(html, "b") == ["<i>a & b</i>\\x00: float32 (2,)"]


def test_a_huge_tensor_is_elided_and_not_summarised():
    html = sw.to_html(sw.broadcast_to(sw.asarray(1.5), (64, 64, 2**14, 2**14)))
    assert set(texts(html, "td")) == {"1.5000", "..."}
    assert len(html) < 20_000
    assert "mean" not in html


def test_scalars_empty_and_sparse_tensors():
    assert texts(sw.to_html(True), "td") == ["True"]
    assert texts(sw.to_html(sw.zeros((0, 2))), "td") == []
    html = sw.to_html(sw.sparse.coo([[5], [7]], [3], (2**30, 2**30)))
    assert texts(html, "td") == ["3"]
    assert "(5, 7)" in texts(html, "th")


def test_a_style_without_tables_is_refused():
    with pytest.raises(sw.ArgumentError, match="gocudnn"):
        sw.to_html([1], "gocudnn")
