"""The Releases page for packages other than Triton. All runs are generated."""

import re

import pytest
from surfaces import text_of

from warpwatch.formats.base.options import Options
from warpwatch.formats.detect import read_bytes

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

VERSIONS = ["0.1.0", "0.2.0", "0.3.0", "0.4.0", "0.5.9", "0.5.10", "0.6.0", "0.10.0"]


def store(client, header, rows):
    for run in read_bytes("t.csv", "\n".join([header, *rows, ""]).encode(), Options()):
        client.upload(run)


def cards(client, query=""):
    html = client.page(f"/releases{query}").text
    found = re.findall(r'class="card ready.*?<h2>(.*?)<span.*?<strong>(.*?)</strong>', html, re.DOTALL)
    return re.search(r"against (.*?)\.</p>", html)[1], [
        (text_of(name), text_of(answer)) for name, answer in found
    ]


def test_the_versions_in_a_table_are_releases_in_the_order_of_their_numbers(client):
    store(
        client,
        "kernel,mylib_version,ms",
        [f"a,{each},{2 if each == '0.10.0' else 1}.000" for each in VERSIONS[::-1]],
    )
    base, shown = cards(client)
    assert (base, shown[0]) == ("mylib 0.6.0", ("mylib 0.10.0", "At a cost: 1 slower"))
    assert [name.split()[1] for name, _ in shown] == ["0.10.0", "0.5.10", "0.5.9", "0.4.0", "0.3.0"]
    assert cards(client, "?base=0.1.0")[0] == "mylib 0.1.0"


def test_a_librarys_own_releases_are_compared_at_their_own_commits(client):
    rows = [f"{'a' * 40},a,1.0,1.000", f"{'b' * 40},a,1.0,1.500", f"{'c' * 40},a,1.1,3.000"]
    store(client, "commit,kernel,mylib_version,ms", rows)
    assert cards(client) == ("mylib 1.0", [("mylib 1.1", "At a cost: 1 slower")])
    assert "+100.0%" in client.page("/releases").text


def test_the_days_of_a_history_are_not_releases(client):
    store(client, "date,kernel,ms", ["2026-01-01,a,1.000", "2026-01-02,a,2.000"])
    assert "No commit was measured under two releases" in client.page("/releases").text
