"""What tuning can choose among."""

from warpwatch.suite.tables import SHIPPED, look_up, read_files, tables_for
from warpwatch.suite.tuning import candidates


def test_tuning_from_nothing_can_reach_each_softmax_that_ships_for_the_h200(monkeypatch):
    monkeypatch.setattr(candidates, "architecture", lambda: 90)
    shipped, borrowed = (tables_for(read_files(SHIPPED), each, 90, "3.6.0") for each in ("NVIDIA H200", ""))
    for row in shipped["softmax"]:
        case = row["case"]
        present = look_up(borrowed, "softmax", **case)
        assert row["choice"] in [present, *candidates.softmax_choices(case["size"], case["bits"], present)], (
            case
        )
