"""Print Markdown tables."""


def header(*columns: str) -> None:
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("|", " | ".join(number(cell) if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def shares(*values: float) -> str:
    """Numbers from 0 to 1, for one cell."""
    return " / ".join(f"{value:.2f}" for value in values)


def shape(*sizes: int) -> str:
    return " x ".join(f"{size:,}" for size in sizes)
