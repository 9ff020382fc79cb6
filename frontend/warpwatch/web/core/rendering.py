"""Renders templates, with a Content-Security-Policy that allows only this server's script files."""

import operator
import re
import zlib
from importlib.metadata import version
from pathlib import Path

from fastapi.responses import HTMLResponse, Response
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from warpwatch.analysis.changepoints import blame
from warpwatch.analysis.compare.report import diagnosis as diagnosis_words
from warpwatch.analysis.compare.report.phrases import is_unexplained, lacks_explanation
from warpwatch.analysis.kernels.source import line_costs, time_shares
from warpwatch.schema.alerts import WORSE
from warpwatch.schema.answers.diagnosis import TITLES
from warpwatch.schema.run import FAILURES
from warpwatch.schema.values import params_key, params_label
from warpwatch.units import formatting
from warpwatch.web.core import filters, links

STATIC = Path(__file__).parents[1] / "static"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
        "img-src 'self' data: blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
}

# XML cannot represent these characters, and a single one makes a feed reader reject the whole document.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

_templates = Environment(
    loader=FileSystemLoader(Path(__file__).parents[1] / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
_templates.filters.update(
    age=filters.age,
    capacity=formatting.capacity,
    change_line=blame.change_line,
    count=formatting.count,
    duration=formatting.duration,
    duration_change=formatting.duration_change,
    elapsed=filters.elapsed,
    lead=filters.lead_of,
    moment=filters.moment,
    line_costs=line_costs,
    time_shares=time_shares,
    number=formatting.number,
    param=filters.param,
    percent=formatting.percent,
    precision=formatting.precision,
    error=formatting.error,
    ratio=formatting.ratio,
    size=formatting.size,
    worker_state=filters.worker_state,
    with_precision=formatting.with_precision,
    params=params_label,
    params_key=params_key,
    with_options=lambda first, values, chosen: first | {each: each for each in [*values, chosen] if each},
)
_templates.tests.update(
    contains=operator.contains, lacking_explanation=lacks_explanation, unexplained=is_unexplained
)
_templates.globals.update(
    FAILURES=FAILURES,
    WORSE=WORSE,
    MEANINGS=filters.MEANINGS,
    link=links.link,
    result_link=links.result_link,
    point_link=links.point_link,
    EXPERIMENTS=TITLES,
    blame=blame,
    diagnosis_words=diagnosis_words,
    change_words=formatting.change,
    cautions_of=filters.cautions_of,
    recorded=filters.recorded,
    release=filters.release,
    plotly_version=version("plotly"),
    static_version=zlib.crc32(b"".join(path.read_bytes() for path in sorted(STATIC.iterdir()))),
)


def render(template: str, status: int = 200, /, **context: object) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(template).render(context), status, _HEADERS)


def render_xml(template: str, media_type: str, /, **context: object) -> Response:
    text = _NOT_XML.sub("\N{REPLACEMENT CHARACTER}", _templates.get_template(template).render(context))
    return Response(text, media_type=media_type, headers=_HEADERS | {"Cache-Control": "no-cache"})
