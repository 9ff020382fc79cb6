"""What `warpwatch run` does before and after measuring, which a stand-in does here."""

import json

import pytest

from warpwatch.cli.commands.serve import serving
from warpwatch.cli.support.wiring import open_database
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.store.tokens import create_token
from warpwatch.worker.env.environments import Interpreter


@pytest.fixture
def requests():
    return []


@pytest.fixture
def run(workspace, generate, requests, monkeypatch, warpwatch):
    """Each keyword is an environment, with its results' statuses or the error that measuring raises."""
    monkeypatch.chdir(workspace.folder)
    monkeypatch.setenv("WARPWATCH_HOME", str(workspace.home))

    def command(*arguments, **outcomes):
        def measure(request, interpreter, *_):
            requests.append((name := interpreter.environment, request))
            if isinstance(outcome := outcomes.get(name, "ok"), Exception):
                raise outcome
            kernels = [{"name": "add", "registers": 26}]
            results = [
                generate.result(provider=status, status=status, message="[red]why\x1b[2J", kernels=kernels)
                for status in outcome.split()
            ]
            software = {"triton": "3.6.0", "warpwatch": "0.2.0"}
            return generate.run(*results, project=request.project, environment=name, software=software)

        for caller in ("env.prepare", "tune.built_in"):
            monkeypatch.setattr(f"warpwatch.worker.{caller}.measure", measure)
        monkeypatch.setattr(
            "warpwatch.worker.env.prepare.prepare_interpreter", lambda name, *_: Interpreter(name, "python")
        )
        return warpwatch("run", *arguments)

    return command


def test_the_experiments_are_a_project_of_their_own_with_no_commit(run, requests):
    assert run("--experiments")[0] == 0
    ((_, request),) = requests
    assert (request.project, request.commit) == ("experiments", None)
    assert (request.paths[0] / "faults.py").exists()


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ("ok", 0),
        ("skipped", 0),
        ("compiled error", 0),
        ("ok timeout out_of_resources", 0),
        ("ok wrong", 1),
        ("wrong error", 1),
        ("error skipped", 2),
        ("timeout", 2),
    ],
)
def test_the_exit_status_follows_the_results(run, statuses, expected):
    assert run("--out", "run.json", default=statuses)[0] == expected


def test_a_failing_environment_exits_2_and_stops_no_other(run, workspace):
    failure = {"triton-3.9": WarpwatchError("installing failed")}
    status, stdout, stderr = run("--json", "--env", "triton-3.9", *["--env", "default"] * 2, **failure)
    assert (status, [each["environment"] for each in json.loads(stdout)]) == (2, ["default"])
    assert "warpwatch: installing failed" in stderr
    assert [each.environment for each in workspace.stored()] == ["default"]


def test_a_fault_of_our_own_is_never_taken_for_a_regression(run):
    status, _, stderr = run(default=KeyError("unforeseen"))
    assert status == 2
    assert "KeyError: 'unforeseen'" in stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gone.py"], "gone.py: no such file or folder"),
        (["notes.txt"], "notes.txt: a benchmark file is a Python file"),
        (["--env", "default", "--env", "nightly"], "no environment is named 'nightly'"),
        (["--out", "."], "--out . is a folder; name a file"),
        (["--out", "notes.txt/run.json"], "--out notes.txt/run.json cannot be written"),
        (["--project", ""], "a project's name is printable text"),
        (["--provider", "caf\udce9"], "a provider's name is printable text"),
        (["--device", "tpu"], "'tpu' is not one of"),
        (["--timeout", "0"], "--timeout"),
        (["--timeout", "nan"], "--timeout"),
    ],
)
def test_bad_input_exits_2_before_anything_is_measured(run, workspace, requests, arguments, cause):
    workspace.write("notes.txt", "")
    status, stdout, stderr = run(*arguments)
    assert (status, stdout, requests) == (2, "", [])
    assert cause in stderr
    assert "Traceback" not in stderr


def test_a_configured_project_gives_the_suite_and_the_environments(run, workspace, requests):
    suite = workspace.write("ops/bench/add.py", "").parent
    project = "repository = 'ops'\nsuite = 'bench'\nenvironments = ['triton-3.9', 'default']\n"
    workspace.write("warpwatch.toml", f"[projects.kernels]\n{project}")
    assert run("--out", "run.json")[0] == 0
    assert [(name, each.project, each.paths) for name, each in requests] == [
        (name, "kernels", [suite]) for name in ("triton-3.9", "default")
    ]


def test_among_several_projects_none_is_guessed(run, workspace):
    workspace.write("warpwatch.toml", "[projects.a]\n[projects.b]\n")
    assert run() == (2, "", "warpwatch: say which project with --project: a, b\n")


@pytest.mark.parametrize(
    ("options", "counters"),
    [("", True), ("--no-counters", False), ("--quick", False), ("--quick --counters", True)],
)
def test_quick_leaves_out_the_counters_unless_they_are_asked_for(run, requests, options, counters):
    run("--out", "run.json", *options.split())
    assert [each.counters for _, each in requests] == [counters]


def test_sanitize_needs_the_tool_and_then_covers_every_case(run, requests, monkeypatch):
    monkeypatch.setattr("warpwatch.cli.commands.run.find_sanitizer", lambda: None)
    status, _, error = run("--out", "run.json", "--sanitize")
    assert (status, requests) == (2, [])
    assert "--sanitize cannot run: compute-sanitizer was not found" in error
    monkeypatch.setattr("warpwatch.cli.commands.run.find_sanitizer", lambda: "compute-sanitizer")
    run("--out", "run.json", "--sanitize")
    run("--out", "run.json")
    assert [each.sanitize for _, each in requests] == ["all", "none"]


def test_a_message_reaches_the_terminal_as_plain_text(run):
    assert "error: add error (n=1024): [red]why\ufffd[2J" in run("--out", "run.json", default="error")[1]


def test_a_run_that_the_server_did_not_take_goes_with_the_next(run, workspace, monkeypatch):
    settings = Settings()
    with open_database(settings) as database, database.write() as connection:
        token = create_token(connection, "tests", "write")
    with serving(settings, Config(), "127.0.0.1", 0) as url, monkeypatch.context() as patch:
        patch.setenv("WARPWATCH_URL", f"{url}/")
        status, stdout, stderr = run()
        assert (status, "1 ok" in stdout) == (2, True)
        assert "401" in stderr
        assert "will be sent with the next one" in stderr
        patch.setenv("WARPWATCH_URL", url)
        patch.setenv("WARPWATCH_TOKEN", token)
        assert run()[0] == 0
    assert len(workspace.stored()) == 2


def test_a_malformed_server_url_is_reported_before_anything_is_measured(run, requests, monkeypatch):
    monkeypatch.setenv("WARPWATCH_URL", "server.test:8000")
    status, _, stderr = run()
    assert (status, requests) == (2, [])
    assert "the server's URL is malformed" in stderr
