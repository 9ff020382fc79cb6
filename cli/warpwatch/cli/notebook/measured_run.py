"""What `warpwatch.bench.measure` returns: a run that prints, charts, compares and stores itself.

What only one method needs is imported there, so that measuring does not wait for it.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warpwatch.analysis.series.rates import gbps, tflops
from warpwatch.cli.output.terminal import console, recorded
from warpwatch.schema.answers.comparison import Comparison
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import Result, Run

if TYPE_CHECKING:
    from warpwatch.schema.answers.findings import Explanation

# A comparison of more pairs than this lists only those that changed.
MOST_LISTED_IN_FULL = 12


@dataclass(frozen=True, repr=False)
class MeasuredRun:
    """``run`` is the run document."""

    run: Run

    def __getitem__(self, provider: str) -> Result:
        """Returns a provider's result, if only one case was measured."""
        found = [each for each in self.run.results if each.provider == provider]
        if len(found) != 1:
            providers = ", ".join(dict.fromkeys(each.provider for each in self.run.results))
            cause = "use to_pandas() for a sweep" if found else f"the providers are {providers}"
            raise KeyError(f"{provider!r} has {len(found)} results; {cause}")
        return found[0]

    @property
    def findings(self) -> list[Explanation]:
        """One explanation for each kernel, as `warpwatch explain --json` gives them."""
        from warpwatch.analysis.findings.explain import explain

        return explain(self.run)

    def charts(self) -> list[Any]:
        """Returns a Plotly figure for each panel of the sweep."""
        from warpwatch.cli.notebook.chart import figures_of

        return figures_of(self.run)

    def to_pandas(self) -> Any:
        """Returns a DataFrame with a row for each result. One that is not ``ok`` has no time and no rates."""
        try:
            import pandas
        except ModuleNotFoundError:
            raise WarpwatchError("to_pandas needs pandas; install it with `pip install pandas`") from None
        return pandas.DataFrame(map(_row, self.run.results))

    def compare(self, earlier: MeasuredRun | Run | str | os.PathLike[str]) -> ShownComparison:
        """Says what changed since an earlier result, or since one that ``save`` or `run --out` wrote."""
        from warpwatch.analysis.compare.comparison import compare_runs
        from warpwatch.cli.output.short_report import UNCHECKED_GAIN, is_unchecked_gain, subject
        from warpwatch.formats.base.options import Options
        from warpwatch.formats.detect import read_path

        if isinstance(earlier, str | os.PathLike):
            base = read_path(Path(earlier), Options())
        elif isinstance(earlier, MeasuredRun | Run):
            base = [earlier.run if isinstance(earlier, MeasuredRun) else earlier]
        else:
            raise TypeError(f"compare takes a result of measure or a file's name, not {earlier!r}")
        before = [each for run in base for each in run.results]
        if before and {each.series_key[:3] for each in before}.isdisjoint(
            each.series_key[:3] for each in self.run.results
        ):
            raise WarpwatchError(
                "only results with the same name, inputs and provider are compared, but the earlier one has "
                f"{subject(before[0])}, and this one has {subject(self.run.results[0])}"
            )
        comparison = compare_runs(base, [self.run])
        comparison.notes += [UNCHECKED_GAIN] * any(map(is_unchecked_gain, comparison.items))
        return ShownComparison(**dict(comparison))

    def save(self, file: str | os.PathLike[str]) -> None:
        """Writes the run document, which `warpwatch compare`, `explain` and `import` read."""
        from warpwatch.worker.spool import write_atomically

        Path(file).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(Path(file), self.run.to_json() + "\n")

    def store(self, project: str | None = None) -> str:
        """Stores the run where `warpwatch run` would, and returns its id. It belongs to no commit."""
        from typer import BadParameter

        from warpwatch.cli.support.measuring import run_uploader
        from warpwatch.cli.support.options import checked_name
        from warpwatch.cli.support.wiring import load_settings

        try:
            run = self.run.model_copy(update={"project": checked_name(project) or self.run.project})
        except BadParameter as error:
            raise WarpwatchError(f"project: {error}") from None
        run_uploader(*load_settings())(run)
        return str(run.id)

    def _print(self) -> None:
        from warpwatch.cli.output.run_table import print_summary
        from warpwatch.cli.output.short_report import finding_lines, result_notes

        print_summary(self.run)
        for note in result_notes(self.run):
            console().print(note, style="dim", soft_wrap=True)
        for finding in finding_lines(self.findings):
            console().print(f"\n{finding}", soft_wrap=True)

    def __repr__(self) -> str:
        return recorded(self._print).text

    def _ipython_display_(self) -> None:
        from IPython import get_ipython

        _display(self._print)
        # In a terminal, Plotly would open a browser.
        if hasattr(get_ipython(), "kernel"):
            for figure in self.charts():
                figure.show()


class ShownComparison(Comparison):
    """A comparison that prints as `warpwatch compare` does."""

    def _print(self) -> None:
        from warpwatch.cli.output.compare_table import print_comparison

        print_comparison(self, everything=len(self.items) <= MOST_LISTED_IN_FULL)

    def __repr__(self) -> str:
        return recorded(self._print).text

    __str__ = __repr__

    def _ipython_display_(self) -> None:
        _display(self._print)


def _display(printer: Callable[[], None]) -> None:
    from IPython.display import publish_display_data

    shown = recorded(printer)
    publish_display_data({"text/plain": shown.text, "text/html": shown.html})


def _row(result: Result) -> dict[str, object]:
    return {
        "benchmark": result.benchmark,
        **{f"param_{axis}": value for axis, value in result.params.items()},
        "provider": result.provider,
        "status": result.status,
        "time_ns": result.time_ns,
        "gbps": gbps(result.bytes, result.time_ns),
        "tflops": tflops(result.flops, result.time_ns),
        **result.model_dump(include={"max_error", "method", "cache", "precision", "flags", "message"}),
    }
