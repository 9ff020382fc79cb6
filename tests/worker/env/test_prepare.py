"""What is measured is what the environment asks for, whatever the project's build installs."""

import json
import sys
import threading

import pytest
from measuring_fixtures import Silent

from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.doctor import check_machine
from warpwatch.worker.env.prepare import Preparer
from warpwatch.worker.env.triton_version import refuse_old_triton
from warpwatch.worker.measure.request import Request

pytestmark = pytest.mark.slow

PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import os, shutil

def build_wheel(folder, config_settings=None, metadata_directory=None):
    return os.path.basename(shutil.copy({wheel!r}, folder))
"""
BENCHMARK = """
import helper, ours, torch
from warpwatch.bench import Case, benchmark

@benchmark
def negate():
    name = f"helper {helper.__version__}, ours {ours.__version__}"
    return Case(inputs=lambda: (torch.ones(8),), providers={name: torch.neg}, reference=torch.neg)
"""
COMMAND = """
import json, triton
row = {"name": f"triton_{triton.__version__}", "run_type": "iteration", "real_time": 1, "time_unit": "us"}
json.dump({"context": {"num_cpus": 2}, "benchmarks": [row]}, open("out.json", "w"))
"""


@pytest.fixture
def checkout(tmp_path):
    (folder := tmp_path / "checkout").mkdir()
    (folder / "kernels.json").write_text(json.dumps({"add": {}}))
    (folder / "command.py").write_text(COMMAND)
    return folder


@pytest.fixture
def depends_on(checkout, wheels):
    """Makes the checkout a project that `pip install .` builds, with these dependencies."""

    def write(*requires):
        wheel = wheels.publish("ours", "1.0", requires)
        (checkout / "pyproject.toml").write_text(PYPROJECT)
        (checkout / "backend.py").write_text(BACKEND.format(wheel=str(wheel)))

    return write


@pytest.fixture
def said():
    return []


@pytest.fixture
def measure(tmp_path, checkout, said):
    def run(environment, requirements=None, paths=(), **project):
        config = Config.model_validate(
            {
                "projects": {"ours": {"repository": str(checkout), **project}},
                "environments": {environment: {"requirements": requirements}} if requirements else {},
            }
        )
        options = {"device": "cpu", "counters": False, "ceilings": False, "quick": True}
        request = Request("ours", paths=list(paths), import_roots=[checkout], cwd=checkout, **options)
        preparer = Preparer(config, tmp_path / "home", threading.Event(), said.append)
        return preparer.prepare(request, environment, build_in=checkout).measure(Silent())

    return run


@pytest.fixture
def pinned_by_a_dependency(wheels, depends_on):
    """The project depends on a package that pins its own Triton, as torch does."""
    for version in ("3.6.0", "3.9.0"):
        wheels.publish("triton", version)
    wheels.publish("minitorch", "1.0", ["triton==3.6.0"])
    depends_on("minitorch")


@pytest.mark.usefixtures("pinned_by_a_dependency", "imported_triton")
def test_a_build_that_puts_an_older_triton_back_does_not_change_what_is_measured(measure, tmp_path):
    run = measure("triton-3.9", build="pip install .")
    assert list(tmp_path.glob("checkout.venv/lib/*/site-packages/triton-3.6.0.dist-info"))
    assert run.software["triton"] == "3.9.0"


@pytest.mark.usefixtures("pinned_by_a_dependency")
def test_the_rest_of_the_build_and_a_projects_own_command_get_the_requested_triton_too(measure, checkout):
    build = "pip install . && python -c 'import triton; print(triton.__version__)' > built_with"
    run = measure("triton-3.9", build=build, command="PYTHONPATH=src python command.py", results=["out.json"])
    assert (checkout / "built_with").read_text() == "3.9.0\n"
    assert (run.results[0].benchmark, run.software["triton"]) == ("triton_3.9.0", "3.9.0")


def test_a_package_that_only_the_benchmark_imports_is_the_environments_too(
    measure, wheels, depends_on, checkout
):
    for version in ("1.0", "2.0"):
        wheels.publish("helper", version)
    depends_on("helper==1.0")
    (file := checkout / "bench.py").write_text(BENCHMARK)
    run = measure("newer", ["helper==2.0"], [file], build="pip install .", packages=["helper"])
    assert [(each.provider, each.status) for each in run.results] == [("helper 2.0, ours 1.0", "ok")]
    assert run.software["helper"] == "2.0"


@pytest.mark.usefixtures("imported_triton")
def test_a_run_that_imports_another_version_fails_before_it_measures(measure, wheels, checkout, monkeypatch):
    wheels.publish("triton", "3.9.0")
    # A start-up hook imports another Triton before anything of Warpwatch's runs.
    hook = "import sys, types\nsys.modules['triton'] = types.SimpleNamespace(__version__='3.6.0')\n"
    (checkout / "sitecustomize.py").write_text(hook)
    monkeypatch.setenv("PYTHONPATH", str(checkout))
    cause = "environment triton-3.9: it asks for triton 3.9.0, but triton 3.6.0 was imported instead"
    with pytest.raises(WarpwatchError, match=cause):
        measure("triton-3.9")


@pytest.mark.usefixtures("imported_triton")
def test_a_development_wheel_whose_module_lacks_its_suffix_is_accepted(measure, wheels):
    wheel = wheels.publish("triton", "3.9.0+git1a2b", code="__version__ = '3.9.0'")
    assert measure("patched", [str(wheel)]).software["triton"] == "3.9.0"


def test_an_old_triton_is_refused_before_any_download_by_a_run_and_by_doctor(measure, wheels, said, tmp_path):
    wheels.publish("triton", "3.3.1")
    cause = "triton==3.3.* is too old to measure; Warpwatch needs Triton 3.4 or later"
    with pytest.raises(WarpwatchError) as refusal:
        measure("triton-3.3")
    assert (str(refusal.value), said) == (f"environment triton-3.3: {cause}", [])
    config = Config.model_validate({"projects": {"ours": {"environments": ["triton-3.3"]}}})
    *_, check = check_machine(Settings(home=tmp_path / "home"), config)
    assert (check.subject, check.state, check.found) == ("environment triton-3.3", "broken", cause)
    assert not (tmp_path / "home" / "environments").exists()


def test_an_old_triton_that_no_line_names_is_refused_once_it_is_imported(measure, wheels, tmp_path):
    wheels.publish("triton", "3.2.0")
    cause = "Triton 3.2.0 is too old to measure"
    with pytest.raises(WarpwatchError, match=f"(?s)environment triton-latest: .*{cause}"):
        measure("triton-latest")
    config = Config.model_validate({"projects": {"ours": {"environments": ["triton-latest"]}}})
    *_, check = check_machine(Settings(home=tmp_path / "home"), config)
    assert (check.state, cause in check.found) == ("broken", True)


def test_a_projects_own_command_may_use_an_old_triton(measure, wheels):
    wheels.publish("triton", "3.2.0")
    run = measure("triton-3.2", command="python command.py", results=["out.json"])
    assert run.results[0].benchmark == "triton_3.2.0"


@pytest.mark.parametrize(
    ("line", "refused"),
    [
        *((f"triton{each}", True) for each in ("==3.3.1", "==2.*", "<3.4", "<=3.3", "~=3.3.0", ">=3,<3.2")),
        *((f"triton{each}", False) for each in ("", "==3.*", "==3.4.0rc1", "<3.5", "~=3.3", ">=2", "!=3.4")),
        *((f"triton{each}", False) for each in ("==3.4.0+git1a2b", "==3.10.*", "<=3.4", "===custom")),
        ("Triton == 3.1.0  # as on the cluster", True),
        ("triton==3.1.0 --hash=sha256:00", True),
        (f"triton==3.1.0; python_version < '{sys.version_info.major}'", False),
        ("/wheels/triton-3.2.0-cp312-cp312-linux_x86_64.whl", True),
        ("triton @ https://wheels.test/triton-3.3.0%2Bgit1a2b-cp312-cp312-linux_x86_64.whl", True),
        ("/wheels/triton-3.10.0-cp312-cp312-linux_x86_64.whl", False),
        ("/wheels/jax_triton-0.2.0-py3-none-any.whl", False),
        ("triton-kernels==1.0", False),
    ],
)
def test_a_line_is_refused_only_if_it_allows_nothing_but_old_releases(line, refused):
    try:
        refuse_old_triton("ours", ["--pre", line])
    except WarpwatchError:
        assert refused
    else:
        assert not refused
