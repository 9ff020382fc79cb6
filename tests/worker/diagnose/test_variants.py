"""A real measuring process varies a provider, and captures what a diagnosis needs of it."""

import json
import runpy
from pathlib import Path

import pytest
import triton

from warpwatch.analysis.kernels.stages import diff_stages
from warpwatch.bench.device.compile_only import CompileOnlyDriver
from warpwatch.bench.device.cubin import binary_hash
from warpwatch.worker.diagnose.reproducer import reproducer_file

OTHER_PTXAS = Path(triton.__file__).parent / "backends/nvidia/bin/ptxas-blackwell"
UNCHANGED = {"autotune": {}, "options": {}}


def choosing(block):
    choice = {"BLOCK": block, "num_warps": 4, "num_ctas": 1, "num_stages": 3}
    return {"autotune": {"squash_blocks": [choice]}, "options": {}}


@pytest.fixture(scope="module")
def experiment(measured, tmp_path_factory):
    def run(variants, ptxas=None):
        file = tmp_path_factory.mktemp("capture") / "capture.json"
        plan = {"provider": "triton", "variants": variants, "ptxas": ptxas, "capture": str(file)}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("warpwatch.worker.measure.runner.check_in_interpreter", lambda passes: None)
            made = measured("bench_varied.py", experiment=plan)
        return {each.provider: each for each in made.results}, json.loads(file.read_text())

    return run


@pytest.fixture(scope="module")
def varied(experiment):
    return experiment(
        {
            "as it is": UNCHANGED,
            "one warp": {"autotune": {}, "options": {"squash_blocks": {"num_warps": 1}}},
            "three warps": {"autotune": {}, "options": {"squash_blocks": {"num_warps": 3}}},
            "offered": choosing(512),
            "no longer offered": choosing(128),
        }
    )


def test_each_variant_gets_its_own_settings_and_a_bad_one_fails_alone(varied):
    results = dict(varied[0])
    assert "power of 2" in results.pop("three warps").message
    launched = {
        name: [(each.warps, each.constants["BLOCK"], each.grid[0]) for each in result.kernels]
        for name, result in results.items()
    }
    assert launched == {
        "as it is": [(4, 256, 4)],
        "one warp": [(1, 256, 4)],
        "offered": [(4, 512, 2)],
        "no longer offered": [(4, 128, 8)],
    }


def test_the_capture_has_the_specialization_the_configurations_and_every_stage(varied):
    (kernel,), (stored,) = varied[1]["kernels"], varied[0]["as it is"].kernels
    assert kernel["specialization"] == {
        "source": "*fp32",
        "target": "*fp32, a multiple of 16",
        "lengths": "*i64, a multiple of 16",
        "count": "i32",
        "BLOCK": "the constant 256",
    }
    assert [each["BLOCK"] for each in kernel["configs"]] == [256, 512]
    code, other = kernel["code"] | stored.code, kernel["code"] | varied[0]["one warp"].kernels[0].code
    assert not any(each.differs for each in diff_stages(code, code, same_compiler=True))
    changes = {each.stage: each.changes for each in diff_stages(code, other, same_compiler=False)}
    assert list(changes) == ["TTIR", "TTGIR", "LLVM IR", "PTX", "SASS"]
    assert "global stores 2 → 8" in set(changes["PTX"]) & set(changes["SASS"])


def test_the_reproducer_compiles_to_the_binary_that_was_measured(varied, tmp_path, monkeypatch):
    script = tuple(varied[1]["script"])
    text = reproducer_file(script, script, warm=False)
    assert "warpwatch" not in text
    (file := tmp_path / "reproducer.py").write_text(text.replace('DEVICE = "cuda"', 'DEVICE = "cpu"'))
    launched, run = [], triton.runtime.JITFunction.run
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(triton.runtime.driver, "_active", CompileOnlyDriver("sm_90", 2**17))
    monkeypatch.setattr(triton.runtime.JITFunction, "run", lambda *a, **k: launched.append(run(*a, **k)))
    runpy.run_path(str(file))["launch"]()
    assert [binary_hash(each.kernel) for each in launched] == [varied[0]["as it is"].kernels[0].binary_hash]


def test_the_ptxas_that_ran_is_reported(varied, experiment):
    results, capture = experiment({"as it is": UNCHANGED}, str(OTHER_PTXAS))
    assert capture["ptxas"][0] == str(OTHER_PTXAS)
    assert capture["ptxas"][1] != varied[1]["ptxas"][1]
    assert results["as it is"].status == "compiled"
