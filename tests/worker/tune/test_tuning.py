"""Choosing and keeping configurations. The GPU is a stand-in, and the candidates' times are generated."""

import threading
import uuid
from types import SimpleNamespace

import pytest

from warpwatch.analysis.changepoints.blame import blame_between, place_words
from warpwatch.schema.config.file import Config
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import Run
from warpwatch.suite.tables import FIRST_DEVICE, SHIPPED, look_up, read_files, tables_for
from warpwatch.worker.env.prepare import Preparer
from warpwatch.worker.host.gpu import Gpu
from warpwatch.worker.measure.request import Request
from warpwatch.worker.tune import built_in
from warpwatch.worker.tune.files import configuration_files
from warpwatch.worker.tune.winners import keep_winners

CARD, SMALL, LARGE = "Generated Card", 2**18, 2**28
NEW = {"block": 2, "warps": 8}


def choice(files, size, device=CARD, triton="3.6.0"):
    return look_up(tables_for(files, device, 90, triton), "add", size)


def shipped(size, triton="3.6.0"):
    return choice(read_files(SHIPPED), size, FIRST_DEVICE, triton)


def race(*entries, triton="3.6.0", device=CARD, **fields):
    results = [
        {"benchmark": "add", "params": {"size": size}}
        | {"provider": " ".join(f"{key}={value}" for key, value in settings.items()) or "torch"}
        | ({"samples_ns": [time_ns]} if time_ns else {"status": "wrong", "message": "off by one"})
        for size, settings, time_ns in entries
    ]
    fields |= {"schema": 1, "id": uuid.uuid4(), "project": "tuning", "started_at": "2026-01-01T00:00:00Z"}
    fields |= {"software": {"triton": triton, "warpwatch": "0.1.0"}, "results": results}
    return Run.model_validate(fields | {"machine": {"device": device, "arch": "sm_90"}})


@pytest.mark.parametrize(("time_ns", "wins"), [(990, True), (999, False), (None, False)])
def test_the_fastest_right_candidate_wins_but_the_h100s_choice_survives_a_tie(tmp_path, time_ns, wins):
    said, run = [], race((SMALL, shipped(SMALL), 1000), (SMALL, NEW, time_ns), (SMALL, {}, 500))
    assert keep_winners(tmp_path, run, said.append) == tmp_path / "configurations" / "generated-card.json"
    files = configuration_files(tmp_path)
    assert choice(files, SMALL) == (NEW if wins else shipped(SMALL))
    assert choice(files, SMALL, triton="3.9.0") == choice(files, SMALL)
    assert (choice(files, LARGE), choice(files, SMALL, "Another Card")) == (shipped(LARGE), shipped(SMALL))
    assert ("1.010 times as fast as the previous choice, 0.505 times as fast as torch" in said[-1]) == wins
    assert (said[0] == f"add size={SMALL}, block=2 warps=8: wrong: off by one") == (time_ns is None)


def test_another_release_gets_its_own_choice_only_where_that_matters(tmp_path):
    keep_winners(tmp_path, race((SMALL, NEW, 1000), (LARGE, NEW, 1000)), print)
    other = {"block": 4, "warps": 1}
    near = (SMALL, NEW, 1000), (SMALL, other, 995)
    assert keep_winners(tmp_path, race(*near, triton="3.9.0"), print) is None
    file = keep_winners(tmp_path, race(*near, (LARGE, NEW, 1000), (LARGE, other, 900), triton="3.9.0"), print)
    assert file.name == "generated-card.triton-3.9.json"
    files = configuration_files(tmp_path)
    assert [choice(files, size, triton="3.9.1") for size in (SMALL, LARGE)] == [NEW, other]
    assert choice(files, LARGE) == NEW


def test_a_kept_file_has_every_table_of_the_shipped_one_that_it_replaces(tmp_path):
    file = keep_winners(tmp_path, race((SMALL, NEW, 1), device=FIRST_DEVICE, triton="3.9.0"), print)
    before, after = (
        tables_for(files, FIRST_DEVICE, 90, "3.9.0")
        for files in (read_files(SHIPPED), {file.name: file.read_bytes()})
    )
    assert [kernel for kernel in before if before[kernel] != after[kernel]] == ["add"]


def test_with_no_right_candidate_nothing_is_written(tmp_path):
    with pytest.raises(WarpwatchError, match="no candidate could be timed: off by one"):
        keep_winners(tmp_path, race((SMALL, NEW, None), (SMALL, {}, 500)), print)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "text", ["{", '{"device": null, "triton": null, "kernels": {"add": [{"case": {}}]}}']
)
def test_a_damaged_file_is_named(tmp_path, text):
    file = keep_winners(tmp_path, race((SMALL, NEW, 1)), print)
    file.write_text(text)
    with pytest.raises(WarpwatchError, match=r"generated-card\.json holds no valid configurations"):
        configuration_files(tmp_path)


@pytest.fixture
def card(tmp_path, monkeypatch):
    """It notes each tuning, and the choice that each measurement finds in its copy of the suite."""
    card = SimpleNamespace(tunings=0, used=[], outcome=race((SMALL, NEW, 1)))

    def time_candidates(*_):
        card.tunings += 1
        return card.outcome

    def measure(request, *_):
        card.used.append(choice(read_files(request.paths[0] / "configurations"), SMALL))
        return race((SMALL, {}, 1))

    def prepare(**options):
        return Preparer(Config(), tmp_path, threading.Event(), print).prepare(
            Request("p", **options), "default"
        )

    monkeypatch.setattr(built_in, "gpu_for", lambda _: Gpu(CARD, "GPU-0"))
    monkeypatch.setattr(built_in, "time_candidates", time_candidates)
    monkeypatch.setattr(built_in, "measure", measure)
    card.prepare, card.progress = prepare, SimpleNamespace(say=print)
    card.run = lambda **options: prepare(**options).measure(card.progress)
    return card


def test_the_first_whole_run_tunes_and_the_change_is_not_blamed_on_a_commit(card):
    narrowed = [card.run(quick=True), card.run(expression="n=1"), card.run(benchmarks=["softmax"])]
    assert card.tunings == 0
    assert all("not tuned for this GPU" in run.notes[0] for run in narrowed)
    first, second, quick = card.run(), card.run(), card.run(quick=True)
    assert (card.tunings, card.used) == (1, [shipped(SMALL)] * 3 + [NEW] * 3)
    assert (first.software, first.notes) == (second.software, []) == (quick.software, quick.notes)

    before, after = (
        SimpleNamespace(commit=letter * 40, software=run.software)
        for letter, run in (("a", narrowed[0]), ("b", first))
    )
    assert place_words(blame_between(before, after, {"b" * 40: "a" * 40})).startswith(
        "with warpwatch 0.1.0+tuning."
    )


def test_the_rounds_of_one_job_keep_their_configurations_while_someone_tunes(card, tmp_path):
    prepared = card.prepare(quick=True)
    first = prepared.measure(card.progress)
    keep_winners(tmp_path, card.outcome, print)
    assert prepared.measure(card.progress).software == first.software
    assert card.used == [shipped(SMALL)] * 2


def test_a_tuning_that_ends_early_is_not_kept_and_the_run_goes_on(card):
    card.outcome = race((SMALL, NEW, 1), interrupted=True, notes=["The run ended early: no memory"])
    assert card.run().notes[0] == "Tuning failed: The run ended early: no memory"
    card.run()
    assert (card.tunings, card.used) == (2, [shipped(SMALL)] * 2)
