"""Whole runs against each other, and the report of it in Markdown."""

import html
import re

import pytest
from markdown_it import MarkdownIt

from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.analysis.compare.report.markdown import as_markdown, plain
from warpwatch.schema.config.file import Project
from warpwatch.schema.errors import WarpwatchError

FAILED = {"status": "error", "message": "Traceback\nSyntaxError: bad", "samples_ns": []}


@pytest.fixture
def run(generate):
    """Each keyword of ``cases`` is a benchmark, and its time in microseconds or its fields."""

    def make(cases, **fields):
        results = [
            generate.result(
                benchmark=name, **each if isinstance(each, dict) else {"samples_ns": [each * 1e3] * 5}
            )
            for name, each in cases.items()
        ]
        return [generate.run(*results, **fields)]

    return make


def verdicts(comparison):
    return [(item.benchmark, item.verdict) for item in comparison.items]


def rendered(markdown):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)


def test_pairs_come_worst_first(run):
    base = run(
        {"same": 100, "gain": 100, "small": 100, "large": 100, "crash": 100, "gone": 100, "old": FAILED}
    )
    head = run(
        {"same": 100, "gain": 50, "small": 110, "large": 200, "crash": FAILED, "old": FAILED, "add": 1}
    )
    comparison = compare_runs(base, head)
    assert " ".join(name for name, _ in verdicts(comparison)) == "crash large small gone old gain add same"
    assert comparison.counts == {
        "broke": 1,
        "slower": 2,
        "missing": 1,
        "failing": 1,
        "faster": 1,
        "new": 1,
        "same": 1,
    }


def test_a_case_that_fails_on_both_sides_is_no_regression(run):
    comparison = compare_runs(run({"a": FAILED}), run({"a": FAILED}))
    assert (verdicts(comparison), comparison.regressed) == ([("a", "failing")], False)
    assert "no pair could be judged" in as_markdown(comparison)


def test_the_geometric_mean_covers_the_common_cases_and_says_how_many(run):
    comparison = compare_runs(run({"a": 100, "b": 100, "c": 1}), run({"a": 200, "b": 800, "d": 9999}))
    assert (comparison.geometric_mean, comparison.common) == (pytest.approx(4), 2)
    assert "geometric mean of the 2 pairs" in as_markdown(comparison)


def test_no_case_in_common_is_an_error_with_its_reason(run):
    with pytest.raises(WarpwatchError, match=r"no case in common: the base ran a; .*SyntaxError: bad"):
        compare_runs(run({"a": 1}), run({"suite.py": FAILED}))
    skipped = {"a": FAILED | {"status": "skipped"}}
    with pytest.raises(WarpwatchError, match="the base ran nothing"):
        compare_runs(run(skipped), run(skipped))


def test_params_pair_by_value_not_by_order_or_spelling(run):
    base, head = (
        run({"a": {"params": params}, "b": {"params": {"x": flag}}})
        for params, flag in (({"M": 1, "N": 4096}, True), ({"N": 4096.0, "M": 1}, 1))
    )
    assert verdicts(compare_runs(base, head)) == [("b", "missing"), ("b", "new"), ("a", "unsure")]


def test_a_failure_that_names_no_method_belongs_to_its_case(run):
    timed = {"a": {"method": "graph", "samples_ns": [1e5] * 5}}
    assert verdicts(compare_runs(run(timed), run({"a": FAILED}))) == [("a", "broke")]
    assert verdicts(compare_runs(run(timed) + run({"a": FAILED}), run(timed))) == [("a", "same")]


def test_two_timing_methods_of_one_case_stay_apart(generate):
    def both(cold_ns):
        timed = (
            generate.result(samples_ns=[ns] * 5, cache=cache)
            for cache, ns in (("cold", cold_ns), ("warm", 1e5))
        )
        return [generate.run(*timed)]

    assert [item.ratio for item in compare_runs(both(2e5), both(4e5)).items] == pytest.approx([2, 1])


@pytest.mark.parametrize(
    ("base", "head", "missing"),
    [
        (None, None, True),
        (None, {"expression": "a"}, False),
        (None, {"quick": True}, False),
        (None, {"paths": ["a.py"]}, False),
        (None, {"providers": ["torch"]}, False),
        (None, {"providers": ["triton"]}, True),
        (None, {"benchmarks": ["a"]}, False),
        (None, {"benchmarks": ["a", "b"]}, True),
        ({"quick": True}, {"quick": True}, True),
        ({"quick": True}, None, True),
        ({"paths": ["/main/suite"]}, {"paths": ["/fork/suite"]}, True),
    ],
)
def test_a_case_that_was_not_selected_is_neither_missing_nor_new(run, base, head, missing):
    wide, narrow = run({"a": 100, "b": 100}, selection=base), run({"a": 100}, selection=head)
    there, back = compare_runs(wide, narrow), compare_runs(narrow, wide)
    assert (("b", "missing") in verdicts(there), ("b", "new") in verdicts(back)) == (missing, missing)
    assert there.notes == ["Results that the head did not select are left out: 1."] * (not missing)


def test_a_file_that_one_side_measured_beside_the_suite_is_neither_missing_nor_new(run):
    both = run({"a": 100, "gone": 100}) + run({"extra": 100}, selection={"paths": ["extra.py"]})
    suite = run({"a": 100})
    assert verdicts(compare_runs(both, suite)) == [("gone", "missing"), ("a", "same")]
    assert verdicts(compare_runs(suite, both)) == [("gone", "new"), ("a", "same")]


def test_an_interrupted_run_misses_nothing_and_says_so(run):
    comparison = compare_runs(run({"a": 100, "b": 100}), run({"a": 100}, interrupted=True))
    assert verdicts(comparison) == [("a", "same")]
    assert "The head was interrupted" in comparison.notes[0]


def test_two_environments_that_load_the_same_triton_are_told(run):
    comparison = compare_runs(run({"a": 100}), run({"a": 100}, environment="nightly"))
    assert "The environments default and nightly load the same Triton, 3.6.0." in as_markdown(comparison)
    other = run({"a": 100}, environment="nightly", software={"triton": "3.9.0"})
    assert compare_runs(run({"a": 100}), other).notes == []


def test_the_clocks_of_two_different_hosts_do_not_compare(run):
    base, head = (
        run({"a": {"method": "wall", "samples_ns": [ns] * 5}}, machine={"device": cpu})
        for cpu, ns in (("Xeon", 1e5), ("EPYC", 9e5))
    )
    assert verdicts(compare_runs(base, head)) == [("a", "unsure")]


def test_a_noisy_benchmark_has_its_own_configured_threshold(run):
    base, head = run({"calm": 100, "loud": 100, "keen": 100}), run({"calm": 104, "loud": 115, "keen": 102})
    comparison = compare_runs(base, head, Project(threshold_percent=3, thresholds={"loud": 20, "keen": 0}))
    found = {item.benchmark: (item.verdict, item.threshold_percent) for item in comparison.items}
    assert found == {"calm": ("slower", 3), "loud": ("same", 20), "keen": ("slower", 0)}


@pytest.mark.parametrize("padding", ["", "🙂|" * 100])
def test_the_markdown_of_3400_pairs_is_short_and_worst_first(run, padding):
    def side(slowdown, registers):
        kernels = [{"name": padding + "k", "registers": registers, "autotune": {padding + "B": registers}}]
        timed = [
            {"samples_ns": [1e5 * (1 + slowdown * (n + 50))] * 3, "kernels": kernels} for n in range(3400)
        ]
        return run({f"case{n}{padding}": each for n, each in enumerate(timed)})

    markdown = as_markdown(compare_runs(side(0, 32), side(0.001, 64)), "https://example.com/compare")
    listed = [int(number) for number in re.findall(r"\| case(\d+)", markdown)]
    assert len(markdown.encode()) <= 60_000
    assert len(listed) > 10
    assert listed == list(range(3399, 3399 - len(listed), -1))
    assert markdown.startswith("### Warpwatch: 3,400 slower\n")
    assert f"{3400 - len(listed):,} more changed" in markdown
    assert markdown.endswith("(<https://example.com/compare>)\n")


@pytest.mark.parametrize(
    "name",
    [
        "vector_add",
        "__init__",
        "a|b\\|c\\",
        "<img src=x>&amp;",
        "*a* `b` ~~c~~ [d](e) ![f](g) $h$",
        "_a_ b_ _c",
    ],
)
def test_users_text_stays_text_in_markdown(run, name):
    base = run({name: 100}, environment=name)
    head = run({name: FAILED | {"message": name}}, environment=name)
    page = rendered(as_markdown(compare_runs(base, head)))
    cells = [html.unescape(cell) for cell in re.findall(r"<td[^>]*>(.*)</td>", page)]
    assert (cells[1], cells[6]) == (f"{name} n=1024", f"error: {name}")
    assert not re.search(r"<(a|img|em|code|s)\b", page)


def test_users_text_mentions_nobody_and_starts_no_line():
    text = plain("@team fixes #12 at https://example.com :smile:\n# heading")
    assert not re.search(r"@\w|#\d|://|:\w+:|\n", text)
    assert plain("vector_add at::native") == "vector_add at::native"


def test_removing_a_wait_for_the_gpu_leaves_no_result_missing(generate):
    def providers(*names):
        return [generate.run(*(generate.result(samples_ns=[1e5] * 5, provider=name) for name in names))]

    waiting = providers("triton", "triton (kernels)", "torch")
    assert "missing" not in compare_runs(waiting, providers("triton", "torch")).counts
    assert compare_runs(waiting, providers("torch")).counts["missing"] == 1
