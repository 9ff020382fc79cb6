"""The manual's notebook runs in a real Jupyter kernel, and shows what its text says."""

from pathlib import Path

import nbclient
import nbformat
import pytest

from warpwatch.cli.support.wiring import configured_client

NOTEBOOK = Path(__file__).parents[2] / "examples" / "edit_loop.ipynb"
# A CPU's samples never settle, so each case would take its whole budget.
BRIEFLY = "from warpwatch.worker.measure import runner\nrunner.BUDGET_S = runner.QUICK_BUDGET_S = 0.01"


@pytest.mark.slow
def test_the_notebook_checks_compares_charts_and_stores(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(BRIEFLY))
    nbclient.NotebookClient(notebook).execute()
    shown = [[each.data for each in cell.get("outputs", []) if "data" in each] for cell in notebook.cells]
    (first, chart), (comparison,), (second, _), (sweep, _), (frame,), (stored,) = filter(None, shown)
    assert "wrong: softmax hasty" in first["text/html"]
    traces = chart["application/vnd.plotly.v1+json"]["data"]
    assert [each["name"] for each in traces] == ["torch", "failed: hasty"]
    rules = [
        line for line in second["text/plain"].splitlines() if "\N{BOX DRAWINGS LIGHT HORIZONTAL}" in line
    ]
    assert 0 < len(rules[0]) <= 88
    assert "min-width:89ch" in second["text/html"]
    assert "spills 0 \N{RIGHTWARDS ARROW}" in comparison["text/plain"]
    assert "local_memory (high" in second["text/plain"]
    assert "3 compiled, 3 ok" in sweep["text/plain"]
    assert frame["text/html"].count("<td>ok</td>") == 3
    with configured_client() as client:
        assert len(client.run(stored["text/plain"].strip("'")).results) == 6
