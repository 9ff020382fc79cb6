"""Gives the timing calls of a recorded ``perf_report`` the params and providers that `warpwatch run` does."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from warpwatch.recorder import case_names
from warpwatch.recorder.journal import CaseName

# The name of the line that a report is measuring now.
current: CaseName | None = None


def hook_reports(testing: Any) -> None:
    original = testing.Mark.run

    @functools.wraps(original)
    def run(mark: Any, *args: Any, **kwargs: Any) -> Any:
        function, names = mark.fn, list[CaseName]()
        # Triton tells the program what is wrong with a report. Lines with no name get the usual ones.
        with contextlib.suppress(Exception):
            names += _names(mark, kwargs)

        @functools.wraps(function)
        def line(**arguments: Any) -> Any:
            global current
            earlier, current = current, names.pop(0) if names else None
            try:
                return function(**arguments)
            finally:
                current = earlier

        mark.fn = line
        try:
            return original(mark, *args, **kwargs)
        finally:
            mark.fn = function

    testing.Mark.run = run


def _names(mark: Any, keywords: dict[str, Any]) -> Iterator[CaseName]:
    # These import torch, which the program may not have.
    from warpwatch.bench.perf_report.hooks import reports_of
    from warpwatch.bench.perf_report.reports import lines_in_order

    # A test's id and the loops around the report tell its runs apart.
    around = case_names.of_function(int)
    for report in reports_of(mark, keywords):
        for params, provider in lines_in_order(report):
            yield {
                "test": around["test"],
                "function": report.title,
                "params": around["params"] | params,
                "provider": provider,
            }
