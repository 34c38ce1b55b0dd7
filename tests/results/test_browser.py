"""The report in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import handmade
import pytest

from captum_cgs import Summary

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
OFFLINE = "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"
PHONE, LAPTOP, A4_WIDTH, A4_HEIGHT = 360, 1280, 718, 1047  # pixels; the paper has margins of 1 cm
SIDES = "strips", "against"

# The report runs no script, and a window cannot be as narrow as a phone, so a page around it measures it in frames.
MEASURE = """<script>
function measure(frame) {
    const page = frame.contentDocument, width = page.documentElement.clientWidth;
    page.querySelectorAll("details").forEach(fold => fold.open = true);
    const all = selector => [...page.querySelectorAll(selector)];
    const isCut = each => {
        const box = each.getBoundingClientRect(), card = each.parentElement.closest("article");
        const right = card ? card.getBoundingClientRect().right : width;
        return box.left < 0 || box.right > right + 1 || (each.clientWidth && each.scrollWidth > each.clientWidth + 1);
    };
    return {
        cut: all("body *").filter(isCut).map(each => each.outerHTML.slice(0, 80)),
        narrowestCell: Math.min(...all("td.what, td.feature, .ranking td:first-child").map(each => each.offsetWidth)),
        narrowestBar: Math.min(...all(".bar").map(each => each.offsetWidth)),
        tallestCard: Math.max(...all("article").map(each => each.getBoundingClientRect().height)),
        printsBars: getComputedStyle(page.querySelector(".bar div")).printColorAdjust == "exact",
        leastZoom: Math.min(...all("img").map(each => each.naturalWidth && each.width / each.naturalWidth)),
    };
}
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(measure));
</script>"""


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium or Chrome")
def test_nothing_is_cut_off_on_a_phone_a_laptop_or_paper(tmp_path):
    names = ["plant_north/line_3/compressor_A/bearing_temperature_at_the_drive_end", "Age", "Lactate"]
    why = handmade.patient(names=names, repeats=3, doubts=("The strips carry 6% of the way. Raise max_evals.",))
    why = replace(why, **{side: tuple(replace(s, recurrence=1.0) for s in getattr(why, side)) for side in SIDES})
    Summary([why] * 3, [1, 1, 0]).to_html(tmp_path / "report.html", before=Summary([handmade.patient()]))
    report = html.escape((tmp_path / "report.html").read_text(encoding="utf-8"))
    pages = {PHONE: report, LAPTOP: report, A4_WIDTH: report.replace("@media print", "@media screen")}
    frames = "".join(f'<iframe width="{width}" srcdoc="{page}"></iframe>' for width, page in pages.items())
    (tmp_path / "frames.html").write_text(f'<meta charset="utf-8">{MEASURE}<body>{frames}', encoding="utf-8")

    flags = ["--headless", "--disable-gpu", "--no-first-run", f"--user-data-dir={tmp_path / 'profile'}", *OFFLINE]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [BROWSER, *flags, "--dump-dom", (tmp_path / "frames.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, check=True, encoding="utf-8", timeout=120).stdout

    phone, laptop, paper = json.loads(html.unescape(re.search(r"<body>(.*)</body>", shown, re.DOTALL)[1]))
    assert paper["printsBars"]
    assert paper["tallestCard"] < A4_HEIGHT  # or its picture would part from its heading
    for measured in (phone, laptop, paper):
        assert measured["cut"] == []
        assert measured["narrowestCell"] >= 80
        assert measured["narrowestBar"] >= 40
        assert measured["leastZoom"] >= 0.45
