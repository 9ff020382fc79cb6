"""Proton's profiles. add.hatchet is from an H100, and the others are generated in its layout."""

import json
from pathlib import Path

import pytest


def node(name, *children, **metrics):
    return {"children": list(children), "frame": {"name": name, "type": "function"}, "metrics": metrics}


def kernel(name, count, time_ns):
    return node(name, count=count, device_id="0", device_type="CUDA", **{"time (ns)": time_ns})


def profile(*children):
    devices = {"CUDA": {"0": {"arch": "90", "bus_width": 5120, "num_sms": 132}}}
    return "\n" + json.dumps([node("ROOT", *children, count=0, **{"time (ns)": 0}), devices], indent=4) + "\n"


def test_each_kernel_of_each_scope_is_its_mean_launch(read):
    scopes = [
        node(name, kernel("matmul_kernel", 4, total)) for name, total in (("small", 8000), ("big", 80_000))
    ]
    hook = node("__proton_launch_metadata", kernel("sum_kernel", 1, 500))
    [run] = read.text(profile(*scopes, hook, kernel("fill", 2, 3000)), name="proton.hatchet")
    assert (run.source, run.machine.arch, run.machine.sm_count) == ("proton", "sm_90", 132)
    assert [(each.benchmark, each.params, each.time_ns) for each in run.results] == [
        ("matmul_kernel", {"scope": "small"}, 2000),
        ("matmul_kernel", {"scope": "big"}, 20_000),
        ("fill", {}, 1500),
    ]


def test_a_python_frame_is_the_same_in_another_folder_and_at_another_line(read):
    for frame in ("/a/model.py:12@forward", "/b/c/model.py:forward@40"):
        [result] = read.results(profile(node(frame, kernel("scale", 1, 900))))
        assert result.params == {"scope": "model.py:forward"}


def test_two_kernels_with_one_stable_name_are_not_pooled(read):
    results = read.results(profile(kernel("nvjet_tst_a", 1, 900), kernel("nvjet_tst_b", 1, 5000)))
    assert [(each.params["launch"], each.time_ns) for each in results] == [("1 of 2", 900), ("2 of 2", 5000)]


def test_a_profile_without_kernels_is_refused(read):
    assert "holds no kernel" in read.error(profile(node("idle")))


def test_a_real_profile_gives_the_means_that_its_script_printed(read):
    results = read.results(Path(__file__).with_name("add.hatchet").read_text())
    assert [(each.benchmark, each.params["scope"], round(each.time_ns)) for each in results] == [
        ("elementwise_kernel<CUDAFunctor_add>", "torch", 179380),
        ("add_kernel", "triton", 180246),
    ]


@pytest.mark.parametrize(
    ("mangled", "name"),
    [
        ("_Z4normILi128EEvPf", "norm"),
        ("_ZN2at6native12_GLOBAL__N_18soft_maxEPf", "soft_max"),
        (
            "_ZN2at29vectorized_elementwise_kernelILi8EZNS0_11silu_kernelEvE",
            "elementwise_kernel<silu_kernel>",
        ),
        ("_ZN999", "_ZN999"),
    ],
)
def test_a_mangled_name_becomes_the_name_that_a_trace_would_give(read, mangled, name):
    assert read.results(profile(kernel(mangled, 1, 900)))[0].benchmark == name
