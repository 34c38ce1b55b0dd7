"""Fill the HTML templates, with explanations and pictures."""

import base64
import io
from functools import cache
from typing import Any

import jinja2
from matplotlib.figure import Figure
from PIL import Image

from captum_cgs._results import table, wording
from captum_cgs._results.explanation import Explanation
from captum_cgs._results.formatting import counted, listed
from captum_cgs._results.outcome import class_label
from captum_cgs.plots import _choices
from captum_cgs.plots._strips import strips_picture

WIDE, NARROW = 8.5, 5  # inches, for a laptop and for a phone
_DPI = 130


def notebook(why: Explanation) -> str:
    return rendered("notebook.html", why=with_picture(why))


def rendered(template: str, **context: Any) -> str:
    return _templates().get_template(template).render(context)


def in_words(why: Explanation) -> dict[str, Any]:
    answer = {"headline": " ".join(wording.headline(why)), "doubts": why.doubts, "picture": None}
    return answer | {"rows": table.strip_rows(why), "notes": table.footnotes(why)}


def with_picture(why: Explanation) -> dict[str, Any]:
    return in_words(why) | {"picture": images(strips_picture(why, [], None, None), WIDE, NARROW)}


def images(figure: object, *widths: float) -> list[str]:
    """The figure at each width, as a URL that holds it."""
    assert isinstance(figure, Figure)
    urls = []
    for width in widths:
        drawn, buffer = io.BytesIO(), io.BytesIO()
        figure.set_figwidth(width)
        figure.savefig(drawn, format="png", dpi=_DPI)
        Image.open(drawn).convert("RGB").quantize(128).save(buffer, "png")  # a palette makes it a third of the size
        urls.append("data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode())
    return urls


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("captum_cgs._results")
    templates = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.globals.update(counted=counted, salient=_choices.SALIENT, against=_choices.AGAINST)
    templates.filters.update(listed=listed, class_label=class_label, grouped="{:,}".format)
    templates.filters["percent"] = lambda share: "<1%" if 0 < share < 0.005 else f"{share:.0%}"
    return templates
