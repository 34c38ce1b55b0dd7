"""The notebook's view and the report."""

from dataclasses import replace
from html.parser import HTMLParser

import handmade
import pytest
import torch

from captum_cgs import Summary

AWKWARD = '<script>alert("$\\x{$")</script>'


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(source)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "srcset", "href")]

    def handle_data(self, data):
        self.text += f" {data}"


def written(summary, folder, **settings):
    summary.to_html(folder / "report.html", **settings)
    return Page((folder / "report.html").read_text(encoding="utf-8"))


def test_an_explanation_shows_itself_in_a_notebook():
    page = Page(handmade.patient(names=["Pulse", "Age", AWKWARD])._repr_html_())
    assert f"because of high {AWKWARD}" in page.text
    assert "script" not in page.tags
    assert page.tags.count("img") == 2


def test_the_report_of_many_samples_is_small_and_stands_alone(tmp_path):
    why = handmade.patient(names=["Pulse", "Age", AWKWARD], class_names=("survived", AWKWARD), units=(AWKWARD,) * 3)
    odd = replace(why, strips=(replace(why.against[0], contribution=9.0),), against=())
    found = [odd if sample == 1234 else why for sample in range(10_000)]
    page = written(Summary(found, [int(sample >= 2) for sample in range(10_000)]), tmp_path, title=AWKWARD)
    assert f"{AWKWARD} holds the most evidence: 77% of it" in page.text
    assert "right on 9,998 of the samples" in page.text
    assert "Class survived right on 0 of 2 samples Class" in page.text
    assert "Check their data and labels. Sample 1234" in page.text
    assert "script" not in page.tags
    assert all(link.startswith(("data:image/png", "#")) for link in page.links)
    assert (tmp_path / "report.html").stat().st_size < 3e6


def test_a_report_without_labels_or_strips(tmp_path):
    page = written(Summary([handmade.explanation(torch.rand(2, 5), [])] * 2), tmp_path)
    assert "None of 2 samples has a strip" in page.text
    assert "By class" not in page.text


def test_bad_arguments(tmp_path):
    with pytest.raises(TypeError, match="Give Summary a list"):
        written(Summary(iter([handmade.patient()])), tmp_path)
    with pytest.raises(FileNotFoundError, match="create that first"):
        written(Summary([handmade.patient()]), tmp_path / "missing")
