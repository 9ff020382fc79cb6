"""Each experiment draws the right conclusion. The sides are stand-ins, and their times are generated."""

import json
import threading
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from measuring_fixtures import Silent
from wheels import Wheels

from warpwatch.analysis.compare.report.diagnosis import as_markdown
from warpwatch.schema.config.file import Project
from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.diagnose.procedure import STOPPED, Procedure
from warpwatch.worker.env.environments import Interpreter
from warpwatch.worker.env.prepare import Prepared
from warpwatch.worker.host.processes import StoppedError
from warpwatch.worker.measure.request import Request

pytestmark = pytest.mark.slow

FAST, SLOW = 1e6, 2.5e6
SMALL, LARGE = {"TILE": 64}, {"TILE": 128}


@dataclass(frozen=True)
class Generated(Prepared):
    """``time_of`` is given the kernel's settings, its ptxas and its Triton. None is a wrong output."""

    generate: object = None
    time_of: object = None
    triton: str = "3.6.0"
    ptxas: str = "12.8"
    choice: dict | None = None
    ignores_ptxas: bool = False
    name: str = "mm"
    # Kernels that the call launches first, and what happens when the case is measured for an experiment.
    others: tuple = ()
    before_experiment: object = None
    compiled_spills: dict | None = None

    def measure(self, progress, experiment=None, **changes):
        if experiment and self.before_experiment:
            self.before_experiment()
        variants = experiment["variants"] if experiment else {"triton": {"autotune": {}, "options": {}}}
        ptxas = (experiment and not self.ignores_ptxas and experiment["ptxas"]) or self.ptxas
        triton = self.interpreter.overlay_versions().get("triton", self.triton)
        results = []
        for name, variant in variants.items():
            (choice,) = variant["autotune"].get(self.name, [self.choice])
            settings = {"num_warps": 8, "num_stages": 3, **(choice or {})}
            settings |= variant["options"].get(self.name, {})
            time_ns = self.time_of(settings | {"ptxas": ptxas, "triton": triton})
            kernel = {
                "name": self.name,
                "warps": settings["num_warps"],
                "stages": settings["num_stages"],
                "registers": 200,
            }
            kernel |= {
                "spill_bytes": 64 * (ptxas == "13.4"),
                "autotune": choice,
                "binary_hash": triton + ptxas,
            }
            fields = (
                {"samples_ns": [time_ns] * 9, "max_error": 1e-3}
                if time_ns
                else {"status": "wrong", "message": "off by 1"}
            )
            if self.compiled_spills:
                kernel["spill_bytes"] = self.compiled_spills[triton]
                fields = {"status": "compiled", "samples_ns": [], "target": "sm_90"}
            results.append(self.generate.result(provider=name, kernels=[*self.others, kernel], **fields))
        if experiment:
            configs = [SMALL, LARGE] if self.choice else []
            kernel = {
                "name": self.name,
                "code": {"ttir": "scf.for"},
                "specialization": {},
                "configs": configs,
            }
            capture = {"kernels": [kernel | {"takes_options": True}], "ptxas": [ptxas, ptxas]}
            Path(experiment["capture"]).write_text(
                json.dumps(capture | {"script": None, "no_script": "it is generated"})
            )
        return self.generate.run(*results, software={"triton": triton}, commit=None, labels=["generated"])


@pytest.fixture
def diagnose(generate, tmp_path):
    """Returns the diagnosis, and its only case's experiments by name."""

    def run(time_of, base=None, head=None, stop=None):
        parts = Request("kernels"), Project(), Interpreter("default", "python3"), None, tmp_path
        side = Generated(*parts, stop or threading.Event(), built_in=None, generate=generate, time_of=time_of)
        sides = {"base": replace(side, **base or {}), "head": replace(side, **head or {})}
        found = Procedure(sides, lambda title: nullcontext(Silent()), None, 3).diagnose().diagnosis
        return found, {each.name: each for case in found.cases for each in case.experiments}

    return run


def by_ptxas(settings):
    return SLOW if settings["ptxas"] == "13.4" else FAST


def test_a_slowdown_that_goes_with_ptxas_is_blamed_on_it_with_its_spills(diagnose):
    found = diagnose(by_ptxas, head={"ptxas": "13.4"})[1]["ptxas"]
    assert found.conclusion == (
        "It is ptxas 12.8 → 13.4: the time goes with the assembler. "
        "It takes the head's spills from 0 to 64 bytes a thread."
    )
    assert [each.time_ns for each in found.trials] == [FAST, SLOW, SLOW, FAST]


def test_a_slowdown_that_stays_with_its_side_clears_ptxas(diagnose):
    found = diagnose(lambda _: FAST, head={"ptxas": "13.4", "time_of": lambda _: SLOW})[1]
    assert (found["ptxas"].outcome, found["settings"].outcome) == ("cleared", "cleared")


def test_a_swap_that_triton_ignored_clears_nothing(diagnose):
    ignoring = {"ignores_ptxas": True}
    found = diagnose(by_ptxas, ignoring, ignoring | {"ptxas": "13.4"})[1]["ptxas"]
    assert (found.outcome, found.conclusion) == (
        "failed",
        "The assemblers could not be swapped: Triton ran ptxas 13.4 instead",
    )


@pytest.mark.parametrize("is_the_choice", [True, False])
def test_the_autotuner_is_blamed_only_if_its_old_choice_wins_the_time_back(diagnose, is_the_choice):
    head = {"choice": SMALL, "time_of": lambda each: FAST if is_the_choice and each["TILE"] == 128 else SLOW}
    found = diagnose(lambda _: FAST, {"choice": LARGE}, head)[1]
    assert found["autotuner"].outcome == ("found" if is_the_choice else "cleared")
    assert found["settings"].conclusion.startswith("With TILE=128 for mm") == is_the_choice


def test_the_best_settings_are_combined_and_a_wrong_one_never_wins(diagnose):
    def time_of(settings):
        factors = {1: 0.5}.get(settings["num_stages"], 1) * {4: 0.6}.get(settings["num_warps"], 1)
        return None if settings["num_warps"] == 16 else SLOW * factors

    found = diagnose(lambda _: FAST, head={"time_of": time_of})[1]["settings"]
    assert found.conclusion == (
        "With num_warps=4, num_stages=1 for mm, the call takes 750.0 µs, which is at least as fast as the "
        "base's 1.000 ms. Its output is right."
    )
    assert (found.trials[-1].label, found.trials[-1].message) == ("head, num_warps=16", "wrong: off by 1")


@pytest.fixture
def releases(tmp_path, monkeypatch):
    wheels = Wheels(tmp_path / "wheels", monkeypatch)
    for version in ("3.5.0", "3.6.0", "3.7.0", "3.8.0", "3.9.0"):
        wheels.publish("triton", version)


def test_without_times_a_release_with_a_few_of_the_spills_is_not_the_first(diagnose, releases):
    side = {"compiled_spills": {"3.6.0": 496, "3.7.0": 504, "3.8.0": 664, "3.9.0": 672}}
    found = diagnose(lambda _: FAST, side, side | {"triton": "3.9.0"})[1]
    assert found["releases"].conclusion == "The first such release is triton 3.8.0, after 3.7.0."


def test_the_first_slow_release_is_found(diagnose, releases):
    found = diagnose(lambda each: SLOW if each["triton"] >= "3.8" else FAST, head={"triton": "3.9.0"})[1]
    assert found["releases"].conclusion == "The first slow release is triton 3.8.0, after 3.7.0."
    assert [each.time_ns for each in found["releases"].trials] == [FAST, FAST, SLOW, SLOW]


def test_nothing_is_diagnosed_where_nothing_got_slower(diagnose):
    found, _ = diagnose(lambda _: SLOW, head={"time_of": lambda _: FAST})
    assert found.cases == []
    assert as_markdown(found).endswith("No case got slower.\n")


def test_a_diagnosis_that_is_stopped_keeps_its_finished_experiments(diagnose):
    stop = threading.Event()

    def time_of(settings):
        if settings["num_warps"] != 8:
            stop.set()
        return SLOW

    found, experiments = diagnose(lambda _: FAST, head={"time_of": time_of}, stop=stop)
    assert (list(experiments), found.notes[-1]) == (["autotuner", "ptxas", "stages"], STOPPED)


@pytest.mark.parametrize(
    ("error", "note"),
    [(StoppedError("stopped"), STOPPED), (WarpwatchError("no memory"), "the head: no memory")],
)
def test_a_slower_case_that_cannot_be_studied_is_still_reported(diagnose, error, note):
    def fail():
        raise error

    found, _ = diagnose(lambda _: FAST, head={"time_of": lambda _: SLOW, "before_experiment": fail})
    assert [(each.pair.verdict, each.experiments) for each in found.cases] == [("slower", [])]
    assert found.notes[-1].endswith(note)


def test_a_swap_that_moves_no_more_than_noise_blames_nothing(diagnose):
    def time_of(settings):
        return FAST * (1.02 if settings["ptxas"] == "13.4" else 1.014)

    found = diagnose(lambda _: FAST, head={"ptxas": "13.4", "time_of": time_of})[1]["ptxas"]
    assert (found.outcome, found.trials[-1].won_back) == ("failed", 0.3)
    assert "too small to tell" in found.conclusion


def test_a_renamed_kernel_is_held_to_its_old_choice(diagnose):
    head = {"name": "mm2", "choice": SMALL, "time_of": lambda each: FAST if each["TILE"] == 128 else SLOW}
    found = diagnose(lambda _: FAST, {"choice": LARGE}, head)[1]
    assert "its old choice wins back 100%" in found["autotuner"].conclusion
    assert "The machine code of mm2 is the same" in found["stages"].conclusion


def test_without_counters_the_kernel_with_the_first_cause_is_studied(diagnose):
    base, head = ({"others": ({"name": "fill", "binary_hash": each},)} for each in "ab")
    found, _ = diagnose(by_ptxas, base, head | {"ptxas": "13.4"})
    assert (found.cases[0].kernel, "it is not known which kernel" in found.notes[-1]) == ("mm", True)


def test_settings_that_all_fail_clear_nothing(diagnose):
    usual = {"num_warps": 8, "num_stages": 3, "ptxas": "12.8", "triton": "3.6.0"}
    found = diagnose(lambda _: FAST, head={"time_of": lambda each: SLOW if each == usual else None})[1]
    assert found["settings"].outcome == "failed"
