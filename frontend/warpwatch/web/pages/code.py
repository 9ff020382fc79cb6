"""The page that shows the diff between two results' compiled code."""

from typing import NamedTuple

from fastapi import APIRouter, Response

from warpwatch.analysis.kernels.ir_diff import diff_results
from warpwatch.analysis.kernels.ir_summary import summary_rows
from warpwatch.api.core.dependencies import Server
from warpwatch.api.core.result_address import Address, load_address
from warpwatch.schema.answers.findings import KernelDiff
from warpwatch.store.runs.listing import load_summary
from warpwatch.web.core.rendering import render
from warpwatch.web.models.diff_candidates import diff_candidates_of

router = APIRouter()


class SummaryRow(NamedTuple):
    label: str
    base: list[str]
    head: list[str]


@router.get("/code")
def show_code(server: Server, base: Address, head: Address) -> Response:
    with server.database.read() as connection:
        before, after = (load_address(server, connection, address) for address in (base, head))
        base_run, head_run = (load_summary(connection, each.run_id) for each in (before, after))
        diff_candidates = diff_candidates_of(connection, server.config.branches, head_run, after)
    times = before.result.time_ns, after.result.time_ns
    return render(
        "code.html",
        base=base,
        head=head,
        sides={"Base": (base_run, before), "Head": (head_run, after)},
        ratio=times[1] / times[0] if times[0] and times[1] else None,
        kernels=[(each, _rows(each)) for each in diff_results(before.result, after.result).kernels],
        diff_candidates=diff_candidates,
    )


def _rows(diff: KernelDiff) -> list[SummaryRow]:
    base, head = (summary_rows(side) if side else {} for side in (diff.base, diff.head))
    return [SummaryRow(label, base.get(label, []), head.get(label, [])) for label in base | head]
