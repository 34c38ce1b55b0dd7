"""The notebook's view and the report."""

import re
from dataclasses import replace
from html.parser import HTMLParser

import handmade
import pytest
import torch

from captum_cgs import Output, Summary

AWKWARD = '<script>alert("$\\x{$")</script>'


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.ids, self._pieces = [], [], set(), []
        self.feed(source)
        self.text = " ".join(" ".join(self._pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.ids.add(dict(attributes).get("id"))
        self.links += [value for name, value in attributes if name in ("src", "srcset", "href")]

    def handle_data(self, data):
        self._pieces.append(data)


def written(summary, folder, **settings):
    summary.to_html(folder / "report.html", **settings)
    return Page((folder / "report.html").read_text(encoding="utf-8"))


def test_an_explanation_shows_itself_in_a_notebook():
    page = Page(handmade.patient(names=["Pulse", "Age", AWKWARD], doubts=("Too erratic.",))._repr_html_())
    assert f"because of high {AWKWARD}" in page.text
    assert "Doubt: Too erratic." in page.text
    assert "script" not in page.tags
    assert page.tags.count("img") == 1


def test_the_report_of_many_samples_is_small_stands_alone_and_lists_them_all(tmp_path):
    why = handmade.patient(names=["Pulse", "Age", AWKWARD], class_names=("survived", "died"), units=(AWKWARD,) * 3)
    odd = replace(why, strips=(replace(why.against[0], contribution=9.0),), against=())
    doubtful = replace(why, doubts=("The strips carry 6% of the way. Raise max_evals.",))
    found = [odd if sample == 1234 else why if sample % 10 else doubtful for sample in range(10_000)]
    page = written(Summary(found, [int(sample >= 2) for sample in range(10_000)]), tmp_path, title=AWKWARD)
    assert f"relies most on {AWKWARD} , which holds 67% of the evidence" in page.text
    assert "right on 9,998 of 10,000. Its commonest mistake is to take “survived” for “died”" in page.text
    assert "1,000 samples, such as sample 0: The strips carry 6% of the way. Raise max_evals." in page.text
    assert "worth a look. Sample 1234 Sample 1234" in page.text
    assert len(set(re.findall(r"Sample (\d+) labelled \w+ (?:taken for died )?died \(73%\)", page.text))) == 10_000
    assert "script" not in page.tags
    assert all(link.startswith("data:image/png") or link[1:] in page.ids for link in page.links)
    assert (tmp_path / "report.html").stat().st_size < 4e6


def explained_for(target, honest, flag):
    """The log-odds of class 1 are the sum of two features' shares."""
    sign, names = (1 if target else -1), ["honest", "flag"]
    strips = [(0, 2, 5, sign * honest), (1, 2, 5, sign * flag)]
    sides = ([strip for strip in strips if side * strip[3] > 0] for side in (1, -1))
    outputs = {"prediction": torch.tensor([honest + flag]), "output": Output("logits")}
    return handmade.explanation(torch.ones(2, 9), *sides, names, quantity="log_odds", target=target, **outputs)


@pytest.mark.parametrize("targets", [[0, 1, 1], [0, 1, 0], [1, 1, 1]], ids=["predicted", "labels", "one class"])
def test_it_names_what_misled_the_model_whichever_class_was_explained(targets, tmp_path):
    found = map(explained_for, targets, [-2.0, 2.0, -2.0], [0.0, 0.0, 5.0])
    text = written(Summary(list(found), [0, 1, 0]), tmp_path).text
    assert re.search(r"class 0, taken for class 1 1 sample misled by [a-z ]* flag 100% 100% S", text)
    card = re.search(r"class 0 right on 1 of 2 samples (.*?) class 1 right", text)[1]
    assert "honest 100%" in card
    assert ("explained for class 1" in card) == (targets[0] == 1)


def test_the_wrong_ones_are_listed_by_what_they_were_taken_for_and_in_order(tmp_path):
    shares = {16: 2.0, 9: -2.0, 30: 2.0, 4: 2.0, 7: -2.0}
    found = [replace(explained_for(int(share > 0), share, 0.0), sample=sample) for sample, share in shares.items()]
    text = written(Summary(found, [0, 1, 0, 0, 0]), tmp_path).text
    assert re.search(r"class 0, taken for class 1 3 samples .*? Samples 4 16 30 class 1, taken for class 0 1 s", text)


def test_its_terms_are_explained_on_the_page(tmp_path):
    why = handmade.patient(doubts=("The strips carry 6% of the way. Raise max_evals.",))
    _, words = written(Summary([why]), tmp_path).text.lower().rsplit("the words used here", 1)
    for term in ("strip", "step", "cell", "baseline", "way", "adds", "total", "evidence", "doubt", "log-odds"):
        assert term in words


def test_it_says_what_an_earlier_model_did_not_rely_on(tmp_path):
    before, now = (Summary([explained_for(1, 2.0, flag)]) for flag in (0.0, 6.0))
    text = written(now, tmp_path, before=before).text
    assert "It now relies on flag (75% of the evidence, from 0%). It relies less on honest (25%" in text
    assert "It relies on nothing new." in written(now, tmp_path, before=now).text


def test_another_period_in_the_same_feature_is_new(tmp_path):
    why = handmade.runner()
    slower = replace(why, strips=(replace(why.strips[0], period=40.0), *why.strips[1:]))
    text = written(Summary([slower]), tmp_path, before=Summary([why])).text
    assert "It now relies on a rhythm of 0.25 Hz in gyroscope z (51% of the evidence, from 0%)." in text


def test_a_report_without_labels_or_strips(tmp_path):
    page = written(Summary([handmade.explanation(torch.rand(2, 5), [])] * 2), tmp_path)
    assert "Nothing in the inputs stands out in any of 2 samples" in page.text
    assert "By class" not in page.text


def test_bad_arguments(tmp_path):
    with pytest.raises(TypeError, match="Give Summary a list"):
        written(Summary(iter([handmade.patient()])), tmp_path)
    with pytest.raises(TypeError, match="before is of type list"):
        written(Summary([handmade.patient()]), tmp_path, before=[])
    with pytest.raises(FileNotFoundError, match="create that first"):
        written(Summary([handmade.patient()]), tmp_path / "missing")
