"""`warpwatch status`, and the gate and the report that must agree with it. All runs are generated."""

import json
from contextlib import ExitStack

import pytest
from surfaces import headline, text_of

from warpwatch.cli.commands.serve import serving
from warpwatch.cli.support.wiring import configured_client
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings

pytestmark = pytest.mark.slow


@pytest.fixture
def client(monkeypatch, tmp_path):
    """Of the local database, which the commands open too."""
    monkeypatch.chdir(tmp_path)
    with configured_client() as made:
        yield made


def test_it_exits_with_0_only_where_all_is_well_and_with_1_on_a_regression(history, client, warpwatch):
    assert warpwatch("status")[:2] == (2, "Nothing of yours was measured\n")
    history.steady(5, "ab")
    assert warpwatch("status", "--project", "kernels")[0] == 0
    history.night(5, a=1)
    status, out, _ = warpwatch("status")
    assert (status, out.splitlines()[1]) == (
        2,
        "  not measured: b n=1024 triton [kernels, default on Test GPU]",
    )
    history.night(6, a=2, b=1)
    status, out, _ = warpwatch("status")
    first, second = out.splitlines()
    assert (status, first) == (1, client.status().headline)
    assert second.startswith("  alert 1: a n=1024 triton got slower")
    assert f"at {history.line[6][:7]}, not yet confirmed" in second
    assert json.loads(warpwatch("status", "--json")[1]) == client.status().model_dump(mode="json")
    assert "[not yet confirmed]" in warpwatch("alerts", "list")[1]
    status, _, said = warpwatch("status", "--project", "kernel")
    assert (status, "no project is named 'kernel'" in said) == (2, True)


def test_a_file_fails_the_gate_though_only_a_confirmation_measured_its_fork_point(
    history, generate, warpwatch, tmp_path
):
    history.night(0, matmul=1, add=1)
    history.night(1, add=1, fields={"labels": ["confirmation"], "selection": {"expression": "(add n=1024)"}})
    commit = {
        "sha": "e" * 40,
        "branch": "pull",
        "merge_base": history.line[1],
        "ancestors": history.line[1::-1],
    }
    results = history.result(2e5, benchmark="matmul"), history.result(1e5)
    (tmp_path / "head.json").write_text(generate.run(*results, commit=commit).to_json())
    status, out, _ = warpwatch("compare", "head.json")
    assert (status, "1 slower" in out) == (1, True)


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("options", [(), ("--project", "kernels")])
def test_a_report_has_the_servers_headline_states_and_notes(
    history, client, warpwatch, tmp_path, monkeypatch, remote, options
):
    history.steady(6, "a")
    history.night(0, a=1, fields={"project": "confidential"})
    history.night(6, a=1.499)
    client.triage(next(client.alerts()).id, "acknowledged", "The tile is too wide")
    history.night(7, a=1.499)
    with ExitStack() as stack:
        if remote:
            url = stack.enter_context(serving(Settings(), Config(), "127.0.0.1", 0))
            monkeypatch.setenv("WARPWATCH_URL", url)
            monkeypatch.setenv("WARPWATCH_HOME", str(tmp_path / "elsewhere"))
        assert not warpwatch("report", "site", "--pages", 25, *options)[0]
    index = (tmp_path / "site" / "index.html").read_text()
    assert headline(index) == client.status("kernels" if options else None).headline
    assert headline(index).startswith("1 regression: 1 series got slower")
    everything = " ".join(text_of(each.read_text()) for each in (tmp_path / "site").glob("*.html"))
    assert "Marked acknowledged" in everything
    assert "The tile is too wide" in everything
    assert ("confidential" in everything) == (not options)
