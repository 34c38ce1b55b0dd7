"""Users' names in pictures: short but distinct, and in a font that has their letters."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from os.path import commonprefix

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_LONGEST = 40


def short_labels(names: Sequence[str], longest: int = _LONGEST) -> list[str]:
    """Each on one line, without its middle if it is long. Names that differ get labels that differ."""
    texts = [" ".join(name.split()) for name in names]
    half = longest // 2
    labels = {text: text if len(text) <= longest else f"{text[:half]}…{text[1 - half :]}" for text in texts}
    sharing = defaultdict(list)
    for text, label in labels.items():
        sharing[label].append(text)
    for alike in sharing.values():
        if len(alike) > 1:  # drop what they share, up to just before they differ
            start = len(commonprefix(alike)) - half // 3  # noqa: RUF071 (these are no paths)
            shorter = [f"{text[: half // 3]}…{text[start:]}" for text in alike]
            labels |= dict(zip(alike, short_labels(shorter, longest), strict=True))
    return [labels[text] for text in texts]


def font_for(text: str) -> str | None:
    """The file of a font of this machine that has all its letters. None if matplotlib's own will do, or none does."""
    letters = {ord(letter) for letter in text if not letter.isspace()}
    if text.isascii() or letters <= _letters_of(font_manager.findfont(font_manager.FontProperties())):
        return None
    return next((path for path in _installed_fonts() if letters <= _letters_of(path)), None)


@cache
def _installed_fonts() -> list[str]:
    """Plain faces first. matplotlib's own list lacks the fonts that were installed after it was first used."""
    paths = [path for path in font_manager.findSystemFonts() if "lastresort" not in path.lower()]  # boxes for all
    return sorted(paths, key=lambda path: (sum(map(path.lower().count, ("bold", "italic", "serif", "mono"))), path))


@cache
def _letters_of(path: str) -> frozenset[int]:
    try:
        return frozenset(FT2Font(path).get_charmap())
    except (OSError, RuntimeError):  # not a font that FreeType can scale
        return frozenset()
