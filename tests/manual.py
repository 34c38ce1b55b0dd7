"""The pages of the manual, and their code."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
TEXTS = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}


def blocks(text, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def program(name, texts=TEXTS):
    """A page's blocks, which continue from the first of getting-started.md. The README's first stands alone."""
    set_up = blocks(texts["getting-started.md"])[0]
    own = [block for block in blocks(texts[name]) if block != set_up]
    return [own[0], set_up, *own[1:]] if name == "README.md" else [set_up, *own]
