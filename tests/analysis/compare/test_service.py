"""The gate, Releases and Branches choose their sides by one rule. All runs are generated."""

import re
from html import unescape

import pytest
from surfaces import page, text_of

from warpwatch.client import ProblemError
from warpwatch.schema.answers.comparison import Question

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)]

NEXT = {"environment": "next", "triton": "3.9.0"}
ONLY_D = {"selection": {"benchmarks": ["d"]}}


@pytest.fixture
def pull(history, generate):
    def make(chain="x", fork=1, **factors):
        *earlier, sha = map(generate.sha, chain)
        commit = {"sha": sha, "branch": "pull", "merge_base": history.line[fork]}
        commit["ancestors"] = [*earlier[::-1], *history.line[fork::-1]]
        results = (history.result(1e5 * factor, benchmark=name) for name, factor in factors.items())
        return generate.run(*results, commit=commit)

    return make


def answer(client):
    return text_of(re.search(r'class="verdict"><strong>(.*?)</strong>', client.page("/releases").text)[1])


@pytest.mark.parametrize(
    "fields", [{"labels": ["confirmation"], **ONLY_D}, ONLY_D, {"interrupted": True}, {}], ids=str
)
def test_a_fork_point_that_measured_one_case_lets_no_other_pass_unseen(history, client, pull, fields):
    history.night(0, a=1, b=1, c=1, d=1)
    history.night(1, d=1, fields=fields)
    head = pull(a=2, b=1, c=1, d=1)
    as_a_file = client.ask(Question(head=[head]))
    assert (as_a_file.counts, len(list(client.runs()))) == ({"slower": 1, "same": 3}, 2)
    client.upload(head)
    assert client.compare(head.id) == as_a_file


def test_each_case_takes_its_base_from_the_nearest_commit_that_measured_it(history, client, pull):
    history.night(0, a=1, d=1, gone=1)
    history.night(1, d=2, fields=ONLY_D)
    comparison = client.ask(Question(head=[pull(a=1, d=2, added=1)]))
    assert comparison.counts == {"same": 2, "new": 1}
    assert comparison.baseline.endswith(f"are compared with {history.line[0][:7]}.")


def test_reruns_of_one_case_leave_a_releases_losses_standing_on_every_link(history, client):
    history.night(0, a=1, b=1, c=1, d=1)
    history.night(0, a=2.53, b=1.2, c=1.1, d=1, fields=NEXT)
    assert answer(client) == "At a cost: 3 slower"
    for _ in range(12):
        history.night(0, d=1, fields=NEXT | ONLY_D)
    assert answer(client) == "At a cost: 3 slower"
    html = unescape(client.page("/releases").text)
    assert "3 slower" in page(client, re.search(r'href="([^"]+)">Every pair', html)[1])
    called = client.page(re.search(r'/api/v1/compare\?[^"]+', html)[0]).json()
    assert (called["counts"], called["items"][-1]["head"]["runs"]) == ({"slower": 3, "same": 1}, 10)


@pytest.mark.parametrize(
    ("runs", "words"),
    [
        ([({"a": 1, "d": 1}, {})], "Yes: nothing was shown to be slower"),
        (
            [({"d": 1}, {"interrupted": True})],
            "Cannot tell: 1 went unmeasured in the head and the head's run was",
        ),
        ([({"a": 1, "d": 1}, {"interrupted": True})], "Cannot tell: the head's run was interrupted"),
        ([({"d": 1}, ONLY_D)], "Cannot tell: 1 went unmeasured in the head"),
        ([({"d": 1}, {})], "Cannot tell: 1 no longer ran"),
        ([({"a": 1, "d": 1}, {}), ({"d": None}, ONLY_D)], "Not yet: 1 broke"),
        ([({"a": 1, "d": None}, {}), ({"d": 1}, ONLY_D)], "Yes: nothing was shown to be slower"),
    ],
)
def test_a_release_gets_a_yes_only_where_everything_ran_and_passed(history, client, runs, words):
    history.night(0, a=1, d=1)
    for factors, fields in runs:
        history.night(0, **factors, fields=NEXT | fields)
    assert answer(client).startswith(words)


def test_a_file_that_failed_to_import_counts_against_a_release_until_a_rerun_imports_it(
    history, client, generate
):
    history.night(0, a=1, d=1)
    history.night(0, a=1, d=1, fields=NEXT)
    broken = generate.result(
        benchmark="a.py", params={}, provider="all", status="error", message="ImportError"
    )
    history.run(0, broken, history.result(1e5, benchmark="d"), **NEXT)
    assert answer(client) == "Not yet: 1 broke"
    history.night(0, a=1, d=1, fields=NEXT)
    assert answer(client).startswith("Yes")


def test_a_branch_shows_its_tip_with_a_verdict_though_an_older_commit_ran_last(
    history, client, pull, generate
):
    history.steady(2, "a")
    for run in (pull("xy", a=2), pull("x", a=1)):
        client.upload(run)
    shown = page(client, "/branches")
    assert f"pull {generate.sha('y')[:7]} {history.line[1][:7]} 1 slower" in shown
    assert generate.sha("x")[:7] not in shown


def test_a_question_whose_documents_are_too_large_is_refused(client, generate):
    large = generate.run(
        *(generate.result(benchmark=name, samples_ns=[1234567.891] * 10**6) for name in "abc")
    )
    with pytest.raises(ProblemError, match=r"413.*33,554,432 bytes"):
        client.ask(Question(head=[large]))


@pytest.mark.parametrize(("lines", "kind"), [(10_000, "instructions"), (50_000, "binary")])
def test_files_are_compared_however_much_source_they_hold(client, generate, lines, kind):
    def side(time_ns, atomics):
        line = {"file": "k.py", "line": 1, "text": "x", "instructions": {"atomics": atomics, "other": 1}}
        kernel = {"name": "k", "binary_hash": str(atomics), "source": [line] * lines}
        return [generate.run(generate.result(samples_ns=[time_ns] * 9, kernels=[kernel]))]

    [pair] = client.ask(Question(base=side(1e5, 0), head=side(2e5, 1))).items
    assert [cause.kind for cause in pair.causes] == [kind]
