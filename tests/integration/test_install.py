"""The package installs outside its checkout, and runs the README's first example there."""

import subprocess
import sys
import venv

import pytest
from test_docs import BLOCK, ROOT


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_runs_the_first_example(source, tmp_path):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env" / "bin" / "python"
    run(python, "-m", "pip", "install", requirement, cwd=tmp_path)
    code, shown = BLOCK.findall((ROOT / "README.md").read_text())[0]
    assert run(python, "-I", "-c", code, cwd=tmp_path).split() == shown.split()
    assert list(tmp_path.glob("env/lib/*/site-packages/skstockout/py.typed"))
