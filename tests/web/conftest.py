"""A server with generated projects of every shape, and a browser page that must stay clean."""

import re
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from urllib.parse import urlencode, urljoin

import pytest
from playwright.sync_api import expect

from warpwatch.cli.commands.serve import serving
from warpwatch.cli.example import recorded_runs
from warpwatch.cli.support.wiring import connect, open_database
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.jobs import Claim
from warpwatch.store.db.tables import workers
from warpwatch.store.tokens import create_token

AWKWARD = '</script><img src=x onerror=alert(1)> <b>a/../b</b> &amp; "é" %{y} 🙂'
COMMITS = "abcdefghijkl"
SUBJECT = '=Widen the <b>tile</b> & "spill" \x1b[31m %{y}'
WIDTHS = {256: 2000, 1024: 4000, 4096: 8000}
COUNTERS = {
    "dram__bytes_read.sum": 9e6,
    "dram__bytes_write.sum": 4.2e6,
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum": 1000,
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum": 16_000,
    "lts__t_sector_hit_rate.pct": 37.5,
    "vendor__novel.sum": 7,
}
KERNEL = {
    "name": "softmax_rows",
    "registers": 31,
    "spill_bytes": 16,
    "shared_bytes": 128,
    "warps": 4,
    "autotune": {"BLOCK": 1024},
    "occupancy": {"blocks_per_sm": 12, "percent": 75, "limit": "registers"},
    "code": {"ttgir": "tt.func @softmax_rows(%x: !tt.ptr<f32>)", "ptx": "ld.global.v4.b32"},
    "counters": COUNTERS,
}


def _untimed(generate, status, message=None, **fields):
    return generate.result(status=status, message=message, samples_ns=[], **fields)


def _kernels(generate):
    """Four commits under two releases. Softmax is wrong at b and not run at c under 3.9.0."""
    for release, slowdown in (("3.9.0", 1), ("3.6.0", 1.25)):
        for chain in ("abcd", "a", "ab", "abc"):
            results, newest = [], release == "3.9.0"
            for width, time_ns in ((256, 6000), (781, 5000), (4096, 4000)):
                case = {"benchmark": "softmax", "params": {"M": 2**20 // width, "N": width}}
                timed = {**case, "bytes": 12_000_000, "flops": 5_000_000, "method": "graph", "cache": "cold"}
                if newest and chain == "ab":
                    results.append(_untimed(generate, "wrong", "off by 0.5", **case))
                elif not (newest and chain == "abc"):
                    samples = [time_ns * slowdown * each for each in (0.99, 1, 1.01)]
                    results.append(generate.result(samples_ns=samples, kernels=[KERNEL], **timed))
                method = "events" if width == 781 else "graph"
                results.append(generate.result(2 * time_ns, provider="torch", **timed | {"method": method}))
            for size, ratio in ((1024, 0.9), (8192, 1.6)):
                case = {"benchmark": "matmul", "params": {"size": size}, "bytes": 10**6, "flops": 4 * 10**8}
                flags = ["throttled"] if newest and chain == "ab" else []
                results.append(generate.result(1000, provider="1cta", flags=flags, **case))
                if newest:
                    results.append(generate.result(1000 / ratio, provider="2cta", **case))
                else:
                    results.append(_untimed(generate, "skipped", "needs Triton 3.9", provider="2cta", **case))
            yield generate.run(
                *results,
                commit=generate.commit(chain),
                environment=f"triton-{release}",
                software={"triton": release},
                ceilings={"copy_gbps": 3200, "matmul_tflops": 700},
                benchmarks={"softmax": {"sweep": "N"}},
            )


def _others(generate):
    commit = generate.commit("a", subject=AWKWARD)
    yield generate.run(project="example", labels=["generated", "recorded"], commit=commit)
    yield generate.run(project="laptop", commit=generate.commit("ax", branch="feature"))
    yield generate.run(
        generate.result(provider="torch", method="wall"),
        _untimed(generate, "compiled", target="sm_90", kernels=[KERNEL | {"counters": {}}]),
        project="laptop",
        commit=generate.commit("ax", branch="feature", dirty=True),
    )
    named = {"benchmark": AWKWARD, "provider": AWKWARD}
    kernel = {"name": AWKWARD, "code": {AWKWARD: AWKWARD}, "counters": {AWKWARD: 1}}
    yield generate.run(
        *(generate.result(**named, params={AWKWARD: n}, kernels=[kernel], notes=[AWKWARD]) for n in (1, 2)),
        _untimed(generate, "error", AWKWARD, **named | {"provider": "other"}, params={AWKWARD: 2}),
        **dict.fromkeys(("project", "environment"), AWKWARD),
        machine={"device": AWKWARD},
        software={"triton": AWKWARD},
        labels=["generated", AWKWARD],
        commit=commit | {"branch": AWKWARD},
    )
    profiled = [
        {"name": name, "shared_bytes": 196_608, "registers": 9, "counters": {"gpu__time_duration.sum": ns}}
        for name, ns in (("widen", 100), ("multiply", 700))
    ]
    shapes = {
        "no_axes": [{}],
        "words": [{"layout": "row"}, {"layout": None}],
        "dtypes": [{"dtype": dtype, "n": n} for dtype in ("fp16", "fp32") for n in (0, 10, 30)],
        "extremes": [{"n": 1e-300}, {"n": 1e300}, {"n": 2**64}, {"n": 3}, {}],
    }
    yield generate.run(
        *(generate.result(benchmark=name, params=case) for name, cases in shapes.items() for case in cases),
        generate.result(benchmark="two_kernels", kernels=profiled),
        generate.result(benchmark="no_model", bytes=None, flops=None),
        generate.result(benchmark="own_unit", samples_ns=[], value=52.5, unit="tokens/s"),
        *(generate.result(benchmark="two_ways", cache=cache) for cache in ("cold", "warm")),
        _untimed(generate, "error", "SyntaxError", benchmark="broken.py", params={}),
        project="shapes",
        software={},
    )
    yield generate.run(project="nothing", results=[], interrupted=True)


def _morning_results(generate, index, wide=1.0, narrow=1.0, paired=1.25):
    """``wide`` and ``narrow`` scale softmax's time at its largest and smallest N."""
    jitter = 1 + 0.001 * (index % 3 - 1) * (index < len(COMMITS) - 1) * (index > 0)
    for width, time_ns in WIDTHS.items():
        spills = width == 4096 and wide > 1
        kernel = {
            "name": "softmax_rows",
            "registers": 255 if spills else 64,
            "spill_bytes": 48 * spills,
            "shared_bytes": 1024,
            "binary_hash": f"spills {spills}",
            "code": {"ptx": "ld.global.v4.b32 %r1, [%rd1];" + "\nst.local.b32 [%rd2], %r1;" * spills},
            "counters": {"dram__bytes_read.sum": 9e6 if spills else 6e6},
        }
        case = {"benchmark": "softmax", "params": {"N": width}, "bytes": 3000 * width}
        level = time_ns * jitter * {256: narrow, 4096: wide}.get(width, 1)
        yield generate.result(samples_ns=[level] * 5, kernels=[kernel], **case)
        yield generate.result(samples_ns=[2 * time_ns * jitter] * 5, provider="torch", **case)
    for size, lead in ((1024, 0.8), (8192, paired)):
        case = {"benchmark": "matmul", "params": {"size": size}, "flops": 4 * 10**9}
        yield generate.result(samples_ns=[10_000] * 5, provider="1cta", **case)
        yield generate.result(samples_ns=[10_000 / lead] * 5, provider="2cta", **case)


def _morning_runs(generate):
    """Softmax spills from h on, and add breaks at l. Torch is upgraded at d. A branch leaves from j."""
    generate.clock = datetime.now(UTC) - timedelta(hours=5)
    usual = {"project": "team", "machine": {"device": "Card A"}, "ceilings": {"copy_gbps": 2000}}

    def run(chain, results, triton="3.6.0", commit=None, **fields):
        software = {"triton": triton, "torch": "2.11" if "d" in chain else "2.10"}
        commit = generate.commit(chain, **commit or {})
        return generate.run(*results, **usual | fields, software=software, commit=commit)

    add = generate.result(samples_ns=[1000] * 5)
    broken = generate.result(status="wrong", message="off by 0.5", samples_ns=[])
    for index, name in enumerate(COMMITS):
        results = [
            *_morning_results(generate, index, wide=1.25 if name >= "h" else 1),
            broken if name == "l" else add,
        ]
        yield run(COMMITS[: index + 1], results, commit={"subject": SUBJECT} if name == "h" else {})
    yield run(COMMITS, _morning_results(generate, 0, paired=0.9), machine={"device": "Card B"})
    next_results = [*_morning_results(generate, 0, wide=1, narrow=1.1), broken]
    yield run(COMMITS, next_results, "3.9.0", environment="next")
    fork = {"branch": "narrow-rows", "merge_base": generate.sha("j")}
    yield run("abcdefghijx", [*_morning_results(generate, 0, wide=1.25, narrow=0.5), add], commit=fork)


@pytest.fixture(scope="session")
def host(tmp_path_factory, tab_origins):
    """Starts a server that holds some runs, for as long as the context lasts."""

    @contextmanager
    def hosting(runs, config=None):
        settings = Settings(
            home=tmp_path_factory.mktemp("site"), url=None, database_url=None, broker_url=None
        )
        config = config or Config()
        with open_database(settings) as database, database.write() as connection:
            tokens = {scope: create_token(connection, f"{scope}-token", scope) for scope in ("read", "write")}
        with connect(settings, config) as client:
            assert all(client.upload(run) for run in runs)
            list(client.changes())
            with serving(settings, config, "127.0.0.1", 0) as url:
                tab_origins.append(f"{url}/")
                yield SimpleNamespace(url=url, runs=runs, settings=settings, client=client, tokens=tokens)

    return hosting


@pytest.fixture(scope="session")
def site(host, generator):
    generate = generator()
    with host([*_kernels(generate), *_others(generate)]) as hosted:
        hosted.awkward = AWKWARD
        yield hosted


@pytest.fixture(scope="session")
def morning_server(host, generator):
    config = Config.model_validate({"projects": {"team": {"repository": "nowhere", "confirm_minutes": 0}}})
    # Its first four commits, a run for each release. They raise no alert, which would be recent or not by the
    # day on which the tests run.
    recorded = [run for run in recorded_runs() if "softmax" in run.benchmarks][:12]
    with host([*recorded, *_morning_runs(generator())], config) as hosted:
        hosted.recorded, hosted.subject = recorded, SUBJECT
        for name in ("alive", "silent"):
            hosted.client.claim(
                Claim(attempt=uuid.uuid4(), worker=name, device="Card A", projects=["team"], version="1")
            )
        yield hosted


@pytest.fixture
def morning(morning_server):
    """The recorded example, and a generated team's last hours. One of its two workers is silent."""
    with open_database(morning_server.settings) as database, database.write() as connection:
        for name, hours in {"alive": 0, "silent": 1}.items():
            seen = datetime.now(UTC) - timedelta(hours=hours)
            connection.execute(workers.update().filter_by(name=name).values(last_seen_at=seen))
    return morning_server


@pytest.fixture(scope="session")
def tab_origins():
    return ["blob:", "data:"]


@pytest.fixture(scope="session")
def tab(browser, chromium_options, tab_origins, tmp_path_factory):
    """Shared, and with a profile on disk: a private window compiles Plotly again for each page."""
    faults = []
    with browser.browser_type.launch_persistent_context(
        tmp_path_factory.mktemp("profile"), **chromium_options
    ) as context:
        page = context.pages[0]
        page.on("request", lambda sent: sent.url.startswith(tuple(tab_origins)) or faults.append(sent.url))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        yield page, faults


@pytest.fixture
def refusals():
    """The statuses of the answers that a test means to be refusals, which Chromium logs as errors."""
    return []


@pytest.fixture
def page(tab, refusals):
    """Fails the test on a console error, a dialog, or a request to another host, which never resolves."""
    page, faults = tab
    faults.clear()
    page.set_viewport_size({"width": 1280, "height": 1000})
    page.emulate_media(color_scheme="light")
    yield page
    if page.url.startswith("http"):
        page.evaluate("localStorage.clear(), sessionStorage.clear()")
    found = list(faults)
    # A live page would go on asking a server that is about to stop.
    if page.locator("[data-live]").count():
        page.goto("about:blank")
    assert [re.sub(r"Failed to load.* status of (\d+).*", r"\1", str(each)) for each in found] == list(
        map(str, refusals)
    )


class View:
    """Reads figures off the open page. A chart's come from Plotly, as it drew them."""

    def __init__(self, page):
        self.page = page

    def follow(self, action, charts=True):
        """Do something that opens a page, and wait for that page's charts."""
        with self.page.expect_navigation() as navigation:
            action()
        assert navigation.value is None or navigation.value.ok
        if charts:
            self.page.wait_for_function("() => !document.querySelector('.chart:not(.drawn)')")
        return self

    def lines(self, within=None, index=0, axis="y"):
        traces = self._chart(index, within).evaluate("chart => chart.data")
        return {trace["name"]: [v and round(v, 6) for v in trace[axis]] for trace in traces if axis in trace}

    def rules(self, index=0):
        return self._chart(index).evaluate("chart => chart.layout.shapes.map(shape => shape.y0)")

    def legend(self):
        return self._chart(0).locator(".legendtext").all_text_contents()

    def ticks(self):
        """From left to right."""
        return (
            self._chart(0)
            .locator(".xtick text")
            .evaluate_all(
                "ticks => ticks.sort((a, b) => a.getBoundingClientRect().x - b.getBoundingClientRect().x)"
                ".map(tick => tick.textContent)"
            )
        )

    def rows(self, within=None):
        return self._texts((within or self.page).locator("tbody tr"))

    def facts(self, within=None):
        return dict(self._texts((within or self.page).locator("dl > div:visible")))

    def layout(self):
        return self._chart(0).evaluate("chart => chart.layout")

    def _chart(self, index, within=None):
        return (within or self.page).locator(".chart").nth(index)

    @staticmethod
    def _texts(rows):
        texts = rows.evaluate_all("rows => rows.map(row => [...row.children].map(cell => cell.innerText))")
        return [[" ".join(text.split()) for text in row] for row in texts]


@pytest.fixture
def visit(page, site):
    def open_page(path, charts=True, **query):
        address = urljoin(site.url, path) + (f"?{urlencode(query)}" if query else "")
        return View(page).follow(lambda: page.goto(address), charts)

    return open_page


@pytest.fixture
def sign_in(page):
    """Answers the open dialog."""

    def answer(token, accepted=True):
        page.get_by_label("Token", exact=True).fill(token)
        page.get_by_role("button", name="Continue").click()
        if accepted:
            expect(page.locator("dialog")).to_be_hidden()

    return answer
