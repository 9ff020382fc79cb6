"""Prints messages and progress to stderr, and turns signals into a request to stop."""

import io
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import NamedTuple

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.terminal_theme import TerminalTheme

LOG_INTERVAL_S = 5.0
# Tables of this width fit in a notebook on a laptop. In a narrower one they scroll, and only prose wraps.
RECORDED_WIDTH = 88
_HTML = (
    '<div style="overflow-x:auto"><pre style="white-space:pre-wrap;word-break:normal;line-height:1.25;'
    f'min-width:{RECORDED_WIDTH + 1}ch">{{code}}</pre></div>'
)
# A notebook may be light or dark, and this theme's red, green and yellow can be read on both.
_THEME = TerminalTheme(
    (255, 255, 255),
    (0, 0, 0),
    [(0, 0, 0), (226, 55, 55), (35, 145, 65), (175, 120, 0), *[(128, 128, 128)] * 4],
)
_recorder: ContextVar[Console | None] = ContextVar("recorder", default=None)


class Recorded(NamedTuple):
    text: str
    html: str


def console(stderr: bool = False) -> Console:
    """Returns a console that reads nothing as markup, because names and messages come from users."""
    if not stderr and (recorder := _recorder.get()):
        return recorder
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = 200
    return made


def recorded(printer: Callable[[], None]) -> Recorded:
    """Returns what a function would have printed to ``console()``."""
    recorder = Console(
        file=io.StringIO(),
        record=True,
        width=RECORDED_WIDTH,
        force_jupyter=False,
        markup=False,
        highlight=False,
        emoji=False,
    )
    token = _recorder.set(recorder)
    try:
        printer()
    finally:
        _recorder.reset(token)
    text = "\n".join(line.rstrip() for line in recorder.export_text(clear=False).splitlines()).strip()
    return Recorded(text, recorder.export_html(theme=_THEME, code_format=_HTML, inline_styles=True))


def printable(text: str) -> str:
    """Replaces control characters, with which users' text could rewrite the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def one_line(text: str) -> str:
    """Removes line breaks, with which a name or a message could imitate a verdict or a CI command."""
    return printable(" ".join(text.split()))


def print_line(line: str) -> None:
    print(printable(line), flush=True)


def print_message(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def log_line(message: str) -> None:
    """Prints a message with its time, for processes that run for days."""
    print_message(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} {message}")


class TerminalProgress:
    """Shows a live bar on a terminal. In a log, it prints a line every few seconds."""

    def __init__(self, title: str) -> None:
        self._title, self._console = title, console(stderr=True)
        self._logged_at, self._phase = 0.0, ""
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[doing]}", markup=False),
            console=self._console,
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(printable(title), total=None, doing="starting")

    def __enter__(self) -> "TerminalProgress":
        if self._console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def say(self, message: str) -> None:
        self._console.print(printable(message), soft_wrap=True)

    def advance(self, phase: str, done: int, total: int, doing: str) -> None:
        title = printable(f"{phase} in {self._title}")
        self._bar.update(
            self._task, description=title, completed=done, total=total or None, doing=printable(doing)
        )
        due = phase != self._phase or time.monotonic() - self._logged_at >= LOG_INTERVAL_S
        if total and due and not self._console.is_terminal:
            self._logged_at, self._phase = time.monotonic(), phase
            self.say(f"{title} [{done}/{total}] {doing}")


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """Yields an event that Ctrl-C, SIGHUP or SIGTERM sets, so that a command can save its work and exit."""
    stop = threading.Event()
    signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signals.append(signal.SIGHUP)
    # Setting an event takes a lock that the interrupted thread may hold, so another thread does it.
    earlier = [signal.signal(each, lambda *_: threading.Thread(target=stop.set).start()) for each in signals]
    try:
        yield stop
    finally:
        for each, handler in zip(signals, earlier, strict=True):
            signal.signal(each, handler)
