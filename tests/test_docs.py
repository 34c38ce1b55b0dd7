"""The code in the manual runs, and so does that in the manuals of earlier releases."""

import re

import pytest
from manual import PAGES, ROOT, TEXTS, blocks, program

# The manual of 0.1.0 asserted a fault: under the zero baseline, the mask missed an episode in a pulse.
MENDED = "and not shocked[0, 60:70].any()", "and shocked[0, 60:70].any()"


def released_texts(release):
    text = (ROOT / f"tests/manual_{release}.txt").read_text(encoding="utf-8").replace(*MENDED)
    return dict(page.split("\n", 1) for page in text.split("\n## ")[1:])


RELEASED = {release: released_texts(release) for release in ("0_1_0", "0_2_0")}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(name, texts):
    namespace = {}
    for block in program(name, texts):
        exec(compile(block, name, "exec"), namespace)


@pytest.mark.parametrize("name", [name for name, text in TEXTS.items() if blocks(text)])
def test_its_code_runs(name):
    run(name, TEXTS)


@pytest.mark.parametrize(("release", "name"), [(release, name) for release in RELEASED for name in RELEASED[release]])
def test_the_code_of_earlier_releases_runs(release, name):
    run(name, RELEASED[release])


def test_the_readme_shows_what_its_example_prints(capsys):
    exec(blocks(TEXTS["README.md"])[0], {})
    # Training differs a little between versions of torch, so decimals are left out.
    printed, shown = (
        re.sub(r"[\d.]*\.\d+ *", "", text) for text in (capsys.readouterr().out, *blocks(TEXTS["README.md"], "text"))
    )
    assert printed == shown


@pytest.mark.parametrize("name", PAGES)
def test_its_links_lead_somewhere(name):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", TEXTS[name]):
        target = PAGES[name].parent / path if path else PAGES[name]
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
