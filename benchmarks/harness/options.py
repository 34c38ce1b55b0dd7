"""The options that the scripts share."""

import argparse

from benchmarks.harness.networks import NETWORKS


def option_parser(description: str | None, data: list[str] | None = None, samples: int = 8) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    if data is not None:
        parser.add_argument(
            "data",
            nargs="*",
            default=data,
            help="folders of .ts files or names of aeon's bundled sets, each perhaps with :network "
            f"({', '.join(NETWORKS)})",
        )
    parser.add_argument("--samples", type=int, default=samples)
    parser.add_argument("--quick", action="store_true", help="a smoke test, whose figures mean nothing")
    return parser
