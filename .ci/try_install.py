"""Install the project in a new environment, and run the README's code there, outside the checkout."""

import argparse
import re
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CHECKS = """
import captum_cgs.callbacks, pathlib, sys
package = pathlib.Path(captum_cgs.__file__).parent
assert package.is_relative_to(sys.prefix) and (package / "py.typed").exists()
assert pathlib.Path(captum_cgs.callbacks.__file__).is_relative_to(package)
assert "cgs/perturbation_error" in trainer.callback_metrics
"""


def blocks(page: str) -> list[str]:
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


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
    example, callback = blocks("README.md")
    program = "\n".join([example, blocks("docs/getting-started.md")[0], callback, CHECKS])
    subprocess.run([python, "-c", program], check=True, cwd=folder)
print(f"The install from {options.source} runs the README's example and the callback.")
