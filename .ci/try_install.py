"""Install the project in a new environment, and run the README's code there, outside the checkout."""

import argparse
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

from manual import ROOT, program

SOURCES = {"captum_cgs": ".", "callbacks": "callbacks"}  # and where each is installed, within the package
CHECKS = """
import captum_cgs.callbacks, pathlib, sys
package = pathlib.Path(captum_cgs.__file__).parent
assert package.is_relative_to(sys.prefix) and pathlib.Path(captum_cgs.callbacks.__file__).is_relative_to(package)
assert not (missing := [name for name in {files} if not (package / name).exists()]), missing
assert any(tag.startswith("cgs/") for tag in trainer.callback_metrics)
"""


def source_files() -> list[str]:
    files = ((place, path, ROOT / source) for source, place in SOURCES.items() for path in (ROOT / source).rglob("*.*"))
    return [str(place / path.relative_to(root)) for place, path, root in files if path.suffix != ".pyc"]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", choices=["wheel", "git"])
parser.add_argument("--borrow-dependencies", action="store_true", help="use this environment's, to save time")
options = parser.parse_args()

with tempfile.TemporaryDirectory() as name:
    folder, package = Path(name), f"git+{ROOT.as_uri()}"
    if options.source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True, stdout=subprocess.DEVNULL)
        package = str(next(folder.glob("*.whl")))
    venv.create(folder / "venv", with_pip=True)
    python, flags = folder / "venv/bin/python", ["--constraint", ROOT / "constraints.txt"]
    if options.borrow_dependencies:
        (next(folder.glob("venv/lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        flags = ["--no-deps", "--ignore-installed"]
    subprocess.run([python, "-m", "pip", "install", "--quiet", *flags, package], check=True)
    code = "\n".join([*program("README.md"), CHECKS.format(files=source_files())])
    subprocess.run([python, "-c", code], check=True, cwd=folder)
print(f"The install from {options.source} holds every file, and runs the README's example and the callback.")
