"""Stored runs are read by a faster way than documents, and must compare the same. All are generated."""

import random

from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.schema.answers.comparison import Comparison, Question
from warpwatch.schema.config.file import Config
from warpwatch.store.comparisons import compare_stored
from warpwatch.store.runs.ingest import store_run
from warpwatch.store.series.result_rows import load_cost_column


def varied_result(generate, chance, number):
    samples = [chance.gauss(1e5, 2e3) * (1 + number % 3) for _ in range(chance.choice([1, 2, 3, 9, 9, 9, 9]))]
    kernel = {"name": "k" * chance.choice([1, 300]), "registers": chance.choice([32, 64]), "spill_bytes": 0}
    fields = chance.choices(
        [
            {"peak_memory_bytes": chance.choice([2**20, 2**22]), "kernels": [kernel]},
            {"flags": ["throttled"], "uncertainty": {"rounding": 0.01}},
            {"samples_ns": [], "value": chance.uniform(90, 110), "unit": "GB/s"},
            {"samples_ns": [], "status": "error", "message": "It failed."},
        ],
        [10, 2, 1, 1],
    )[0]
    return generate.result(params={"n": number}, **{"samples_ns": samples, **fields})


def test_stored_runs_compare_as_their_documents_do_and_the_answer_is_valid(database, generate):
    chance = random.Random(1)
    base, head = (
        generate.run(*(varied_result(generate, chance, number) for number in numbers))
        for numbers in (range(200), range(210, 10, -1))
    )
    for run in (base, head):
        store_run(database, run)
    with database.read() as connection:
        stored = compare_stored(connection, Config(), Question(base=str(base.id), head=str(head.id)))
    assert {"broke", "fixed", "missing", "new", "unsure", "same"} <= stored.counts.keys()
    assert stored == compare_runs([base], [head])
    # Pairs are built without validation, so this shows a field that is absent, misplaced or of another type.
    text = stored.model_dump_json(warnings="error")
    validated = Comparison.model_validate_json(text)
    assert (validated, validated.model_dump_json()) == (stored, text)


def test_a_runs_costs_are_its_times_and_the_reciprocals_of_its_rates(database, generate):
    timed, failed = (
        generate.result(500.0),
        generate.result(provider="a", status="error", message="It failed."),
    )
    rate = generate.result(provider="b", samples_ns=[], value=4.0, unit="GB/s")
    size = generate.result(provider="c", samples_ns=[], value=8.0, unit="MB")
    for results, costs in (
        ([failed], []),
        ([timed, failed], [[500, 1]]),
        ([timed, failed, rate, size], [[0.25, 1], [8, 0], [500, 1]]),
    ):
        store_run(database, run := generate.run(*results))
        with database.read() as connection:
            assert sorted(load_cost_column(connection, run.id)[:, 1:].tolist()) == costs
