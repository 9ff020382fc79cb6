"""Retakes the manual's pictures from the recorded example: python scripts/take_screenshots.py

It needs Chromium, and uses a temporary database.
"""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from warpwatch.cli.commands.serve import serving
from warpwatch.cli.example import recorded_runs
from warpwatch.cli.support.wiring import connect
from warpwatch.schema.answers.status import EXAMPLE
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"

with tempfile.TemporaryDirectory() as home:
    settings = Settings(home=Path(home), url=None, database_url=None, broker_url=None, private=False)
    with connect(settings, Config()) as client:
        for run in recorded_runs():
            client.upload(run)
        alert_id = client.status(EXAMPLE).regressions[0].alert_id
    paths = {"alert": f"/alerts/{alert_id}", "sweep": f"/sweep?project={EXAMPLE}&benchmark=softmax"}
    with serving(settings, Config(), "127.0.0.1", 0) as url, sync_playwright() as playwright:
        chromium = shutil.which("chromium") or shutil.which("chromium-headless-shell")
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1200, "height": 790})
        for name, path in paths.items():
            page.goto(url + path, wait_until="networkidle")
            page.wait_for_selector(".main-svg")
            page.screenshot(path=IMAGES / f"{name}.png")
