"""Execute each Python block in the documentation, and compare its output with the next text block."""

import re
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\s*^```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text())
]
SPARK_PAGE = ROOT / "docs" / "spark.md"  # tests/integration runs it


def run_page(page, capsys):
    namespace = {}
    for code, expected_output in BLOCK.findall(page.read_text()):
        exec(compile(code, page.name, "exec"), namespace)
        assert capsys.readouterr().out.split() == expected_output.split(), code


@pytest.mark.parametrize("page", [page for page in PAGES if page != SPARK_PAGE], ids=lambda page: page.name)
def test_page_output_matches_documented_output(page, capsys, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    run_page(page, capsys)
