"""The terminal's table of a run. The results are generated."""

import pytest
from rich.console import Console

from warpwatch.cli.output.run_table import print_summary


@pytest.fixture
def printed(generate, monkeypatch, capsys):
    def lines(providers, width, **fields):
        monkeypatch.setattr("warpwatch.cli.output.run_table.console", lambda: Console(width=width))
        results = [
            generate.result(provider=name, params={"n": n}, samples_ns=[2000], bytes=4 * 10**6, **fields)
            for n in (1, 2)
            for name in providers
        ]
        print_summary(generate.run(*results))
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    return lines


def test_providers_that_fit_stand_side_by_side(printed):
    assert "n=1 2 µs 2,000 GB/s 2 µs 2,000 GB/s" in printed(["ours", "torch"], 80)


@pytest.mark.parametrize("width", [60, 80, 120])
def test_nine_providers_get_a_row_each_and_no_figure_wraps(printed, width):
    lines = printed([f"provider_{index}" for index in range(9)], width)
    assert sum(line.endswith("2 µs 2,000 GB/s") for line in lines) == 18
    assert {"n=2 provider_0 2 µs 2,000 GB/s", "provider_8 2 µs 2,000 GB/s"} <= set(lines)


def test_a_lower_precision_stands_beside_the_rate(printed):
    assert "n=1 2 µs 2,000 GB/s (TF32)" in printed(["ours"], 80, precision="tf32")
