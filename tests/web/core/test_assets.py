"""The server itself serves every script, so pages need no other host."""

from importlib.resources import files

import httpx


def test_plotly_is_served_as_it_was_installed_and_may_be_cached(site):
    response = httpx.get(f"{site.url}/static/plotly.min.js?v=1")
    assert response.content == files("plotly").joinpath("package_data/plotly.min.js").read_bytes()
    assert "Licensed under the MIT license" in response.text
    assert response.headers["content-encoding"] == "gzip"
    assert "immutable" in response.headers["cache-control"]
    plain = httpx.get(response.url, headers={"Accept-Encoding": "identity"})
    assert (plain.content, plain.headers.get("content-encoding")) == (response.content, None)


def test_plotly_draws_under_the_content_security_policy(visit):
    page = visit("/sweep", project="shapes", benchmark="words").page
    assert page.locator(".barlayer .point").count() == 2
