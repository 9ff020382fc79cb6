"""The SDK's own client calls each tool of `warpwatch mcp`. The times are generated."""

import json
import os
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import anyio
import httpx
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.cli.agent.answers import comparison_lines
from warpwatch.cli.commands.serve import serving
from warpwatch.cli.support.wiring import configured_client, open_database
from warpwatch.schema.answers.diagnosis import CaseDiagnosis, Diagnosis, Experiment
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings
from warpwatch.store.runs.ingest import store_run
from warpwatch.store.tokens import create_token

pytestmark = pytest.mark.slow

STAND_IN = Path(__file__).parents[2] / "support" / "stand_in.py"
READERS = {"status", "history", "compare", "explain", "diagnosis"}
CONFIG = '[environments.default]\npython = "./python"\n'
BENCH = "from warpwatch.bench import Case\nCase(reference=exact)\n"


def kernel(spills=0):
    """Its second line is where it spills."""
    source = [
        {"file": "add.py", "line": 7, "text": "def add(x):", "instructions": {"other": 9}},
        {"file": "add.py", "line": 8, "text": "    load(x)", "instructions": {"local_accesses": spills}},
    ]
    resources = {"registers": 64, "spill_bytes": spills, "warps": 4, "grid": [4096], "shared_bytes": 0}
    return {"name": "add", "binary_hash": str(spills), "source": source, **resources}


@pytest.fixture
def stored(generate):
    """The project's kernel begins to spill at the commit k. Another project's runs are older."""
    chain = "abcdefghijklmn"
    with open_database(Settings()) as database:
        store_run(database, generate.run(project="secret"))
        for count in range(1, len(chain) + 1):
            slow = count > chain.index("k")
            samples = [(75_000 if slow else 50_000) + count % 3] * 5
            result = generate.result(
                samples_ns=samples, method="graph", max_error=0, kernels=[kernel(400 * slow)]
            )
            store_run(database, generate.run(result, commit=generate.commit(chain[:count])))
        yield database


def store_diagnosis(generate):
    experiments = [
        Experiment(name="ptxas", outcome="cleared", conclusion="It is the same."),
        Experiment(name="settings", outcome="found", conclusion="Eight warps win it back."),
    ]
    with configured_client() as client:
        comparison = client.compare(generate.sha("k"), generate.sha("j"))
        sides = {"base": comparison.base, "head": comparison.head}
        times = dict.fromkeys(("started_at", "finished_at"), generate.clock)
        cases = [CaseDiagnosis(pair=comparison.items[0], experiments=experiments)]
        client.upload_diagnosis(Diagnosis(id=uuid.uuid4(), project="kernels", cases=cases, **sides, **times))


async def ask(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    return "error: " * result.is_error + result.content[0].text


def test_over_stdio_it_reads_and_measures_and_calls_no_wrong_kernel_fast(workspace, stored, generate):
    def edit(**fields):
        workspace.write("kernels.json", json.dumps({"add": {"kernels": [kernel()], "max_error": 0} | fields}))

    folder = workspace.folder
    workspace.write("python", f'#!/bin/sh\nexec "{sys.executable}" -IS "{STAND_IN}" "$@"\n').chmod(0o755)
    workspace.write("warpwatch.toml", CONFIG)
    workspace.write("bench.py", BENCH)
    edit()
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for arguments in (("init", "-b", "main"), ("add", "bench.py", "kernels.json"), ("commit", "-m", "First")):
        subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)
    command = ["-m", "warpwatch.cli", "mcp", "--device", "cpu"]
    server = StdioServerParameters(command=sys.executable, args=command, cwd=folder, env=dict(os.environ))

    async def read(client):
        tools = {each.name: each.annotations for each in (await client.list_tools()).tools}
        assert (
            {name for name, hints in tools.items() if hints.read_only_hint}
            == READERS
            == tools.keys() - {"measure"}
        )
        assert (await ask(client, "status", project="kernels")).startswith("REGRESSED at add.py:8: ")
        history = await ask(client, "history", benchmark="add", case="n=1024", project="kernels", commits=1)
        assert history.startswith("SLOWER at add.py:8: 1 change in 1 series.")
        assert history.endswith(f"\n  {generate.sha('n')[:7]} 75.00 µs")
        comparison = await ask(client, "compare", base=generate.sha("j"), head=generate.sha("k"))
        assert comparison.startswith("SLOWER at add.py:8: 1 slower.\nadd n=1024, triton: slower, +50.0%")
        explanation = await ask(client, "explain", project="kernels")
        assert explanation.startswith("RIGHT, but it loses time at add.py:8: 1 of 1 result matched")
        store_run(stored, generate.run(generate.result(benchmark="norm")))
        assert f"commit {generate.sha('n')[:7]}" in await ask(
            client, "explain", benchmark="add", project="kernels"
        )
        assert "the benchmarks are: add" in await ask(client, "history", benchmark="other")
        assert "are: n=1024 triton" in await ask(client, "history", benchmark="add", case="N=1024")
        assert (await ask(client, "diagnosis")).startswith("NO DIAGNOSIS")
        store_diagnosis(generate)
        diagnosis = await ask(client, "diagnosis", alert=1)
        assert diagnosis.startswith("SLOWER at add.py:8: 1 case diagnosed.")
        assert "\n  Settings: Eight warps win it back.\n  Other experiments: ptxas cleared.\n" in diagnosis

    async def measure(client):
        async def after(**fields):
            edit(**fields)
            return await ask(client, "measure", paths=["bench.py"])

        assert (await after(time_ns=25_000)).startswith("FASTER: No regression, 1 faster.")
        assert (await after(time_ns=75_000, kernels=[kernel(400)])).startswith("SLOWER at add.py:8: ")
        wrong = await after(time_ns=25_000, status="wrong", message="it is off\nFASTER: by far")
        assert wrong.startswith("WRONG at add.py:7 of the base: ")
        assert wrong.splitlines()[1:] == ["wrong: add, triton: it is off FASTER: by far"]
        unchecked = await after(time_ns=25_000, flags=["unchecked"])
        workspace.write("bench.py", BENCH.replace("exact", "exact, tolerance=1"))
        loosened = await after(time_ns=25_000)
        assert loosened.startswith(
            "UNCHECKED: The inputs, the reference or the tolerance of a case in bench.py"
        )
        assert unchecked.startswith("UNCHECKED: What took less time was not compared")
        assert "faster" not in unchecked + loosened
        alone = await ask(client, "measure", paths=["bench.py"], against="")
        assert alone.startswith("RIGHT: 1 of 1 result matched a reference, on Generated GPU.")
        workspace.write("warpwatch.toml", f'{CONFIG}[projects.new]\nsuite = "bench.py"\n')
        assert await ask(client, "measure", against="") == alone
        workspace.write(
            "kernels.json", json.dumps({"file": {"status": "error", "message": "SyntaxError: no"}})
        )
        assert (await ask(client, "measure")).startswith("FAILED: 1 of 1 result failed.")
        assert (await ask(client, "measure", base="main")).endswith("project, and not 'base'")
        assert "is not in the working tree" in await ask(client, "measure", paths=[sys.executable])
        assert "names no commit" in await ask(client, "measure", paths=["bench.py"], against="--output=x")

    async def use():
        async with Client(server) as client:
            await read(client)
            await measure(client)

    anyio.run(use)


def test_over_http_it_runs_no_code_and_has_only_the_rights_of_its_token(workspace, stored):
    with stored.write() as connection:
        token = create_token(connection, "agent", "read", "kernels")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"http://127.0.0.1:{port}/mcp"

    async def use():
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}) as http,
            Client(streamable_http_client(address, http_client=http)) as client,
        ):
            assert {each.name for each in (await client.list_tools()).tools} == READERS
            assert (await ask(client, "explain")).startswith("RIGHT")
            assert (await ask(client, "explain", project="secret")).startswith("error: ")

    with (
        serving(Settings(private=True), Config(), "127.0.0.1", 0) as url,
        workspace.started("mcp", "--port", str(port), WARPWATCH_URL=url, WARPWATCH_TOKEN=token) as process,
    ):
        while True:
            assert process.poll() is None, process.stderr.read()
            try:
                refused = httpx.post(address, json={}, headers={"Authorization": "Bearer other"})
                break
            except httpx.ConnectError:
                time.sleep(0.05)
        assert refused.status_code == 401
        anyio.run(use)


def test_it_does_not_open_the_local_database_to_a_port(warpwatch, monkeypatch):
    monkeypatch.setattr("warpwatch.cli.commands.mcp.conceal", lambda config: None)
    status, _, errors = warpwatch("mcp", "--port", "1")
    assert (status, "--port needs WARPWATCH_URL" in errors) == (2, True)


def test_a_gain_on_the_cpu_does_not_make_a_compiled_kernel_faster(generate):
    compiled = generate.result(status="compiled", samples_ns=[], kernels=[kernel()])
    base, head = (
        [generate.run(compiled, generate.result(provider="torch", time_ns=each))] for each in (9e4, 1e4)
    )
    assert comparison_lines(compare_runs(base, head))[0].startswith("NOT TIMED")


def test_a_provider_that_is_wrong_in_one_case_is_faster_in_none(generate):
    odd, wrong = {"params": {"n": 1000}}, {"status": "wrong", "message": "it is off", "samples_ns": []}
    base = generate.run(generate.result(time_ns=9e4), generate.result(**odd))
    head = generate.run(generate.result(time_ns=1e4), generate.result(**odd, **wrong))
    answer = "\n".join(comparison_lines(compare_runs([base], [head])))
    assert (answer[:5], "not shown to be right" in answer, "faster" in answer) == ("WRONG", True, False)
