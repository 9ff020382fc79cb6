"""Finds the addresses that one page leads to, and rewrites the page to lead to the report's files instead."""

import json
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from bs4 import BeautifulSoup, Tag
from jinja2.utils import htmlsafe_json_dumps

MENUS = "static/menus.js"
_FIELDS = ["input", "select", "textarea"]
_TAB_FIELDS = ("project", "benchmark", "device")

# Gives the file that holds an address, or None if the report does not include it.
Locate = Callable[[str], str | None]


def canonical(address: str) -> str:
    """Sorts the query's parameters, so that each page has one address. Repeated names keep their order."""
    parts = urlsplit(address)
    query = sorted(parse_qsl(parts.query, keep_blank_values=True), key=lambda pair: pair[0])
    return parts.path + (f"?{urlencode(query)}" if query else "")


def _is_local(address: object) -> bool:
    return isinstance(address, str) and address.startswith("/") and not address.startswith("//")


def _attribute(element: Tag, name: str) -> str:
    return str(element.get(name, ""))


def _is_menu(form: Tag) -> bool:
    """Whether the form only chooses another view of the page. Such a form can work without a server."""
    is_get = _attribute(form, "method").lower() in ("", "get")
    return is_get and "controls" in form.get_attribute_list("class")


class StaticPage:
    def __init__(self, address: str, text: str) -> None:
        self._path, self._root = urlsplit(address).path, BeautifulSoup(text, "html.parser")
        self._forget_carried_choices()
        menus = filter(_is_menu, self._root.find_all("form"))
        self._choices = [choice for form in menus for choice in self._choices_of(form)]
        self._links = [(link, to) for link in self._root.find_all("a") if (to := self._target(link))]
        self._figures = [
            (script, json.loads(script.string or ""))
            for script in self._root.find_all("script", type="application/json")
        ]
        self._assets = [
            (element, name)
            for element in self._root.find_all(["link", "script", "img"])
            for name in ("href", "src")
            if _is_local(element.get(name))
        ]

    def _forget_carried_choices(self) -> None:
        """Tabs keep every choice, which in a report would need a file for each combination of them."""
        for field in self._root.select("#menus input[type=hidden]"):
            if field["name"] not in _TAB_FIELDS:
                field.extract()
        # These filters only hide charts and lines that the page shows, and a short history has one length.
        filters = 'label:is(.provider, .environment):has(option[value=""])'
        for label in self._root.select(f"#menus :is({filters}, label.last:not(:has(option + option)))"):
            label.extract()
        for tab in self._root.select("nav[aria-label=Views] a"):
            parts = urlsplit(_attribute(tab, "href"))
            kept = (*_TAB_FIELDS, *["case"] * (parts.path in ("/history", "/counters")))
            tab["href"] = (
                f"{parts.path}?{urlencode([each for each in parse_qsl(parts.query) if each[0] in kept])}"
            )

    @property
    def content(self) -> bytes:
        return self._root.encode()

    def destinations(self) -> list[str]:
        """Lists the addresses that the page's menus, links and chart points lead to, in that order."""
        points = (each for _, figure in self._figures for links in _point_links(figure) for each in links)
        return [*(address for _, address in [*self._choices, *self._links]), *filter(_is_local, points)]

    def assets(self) -> list[str]:
        return [_attribute(element, name) for element, name in self._assets]

    def _target(self, link: Tag) -> str | None:
        address = _attribute(link, "href")
        return self._path + address if address.startswith("?") else address if _is_local(address) else None

    def _choices_of(self, form: Tag) -> Iterator[tuple[Tag, str]]:
        """Yields each option or box that the reader could change, with the address that this would submit."""
        current: list[tuple[str, str]] = []
        others: list[tuple[Tag, tuple[str, str]]] = []
        for control in form.find_all(["input", "select"]):
            name, value = _attribute(control, "name"), _attribute(control, "value")
            if control.name == "select":
                options = control.find_all("option")
                chosen = next((each for each in options if each.has_attr("selected")), None)
                for option in options:
                    if option is (chosen or options[0]):
                        current.append((name, _attribute(option, "value")))
                    else:
                        others.append((option, (name, _attribute(option, "value"))))
            elif control.get("type") in ("radio", "checkbox"):
                if control.has_attr("checked"):
                    current.append((name, value or "on"))
                if not control.has_attr("checked") or control["type"] == "checkbox":
                    others.append((control, (name, value or "on")))
            else:
                current.append((name, value))
        for element, field in others:
            if element.get("type") != "checkbox":
                after = [*(each for each in current if each[0] != field[0]), field]
            else:
                after = [each for each in current if each != field] if field in current else [*current, field]
            query = urlencode([(name, value) for name, value in after if name])
            yield element, f"{form.get('action') or self._path}?{query}"

    def rewritten(self, locate: Locate) -> str:
        self._rewrite_links(locate)
        self._rewrite_forms(locate)
        for script, figure in self._figures:
            for links in _point_links(figure):
                links[:] = [locate(each) if _is_local(each) else each for each in links]
            script.string = str(htmlsafe_json_dumps(figure, separators=(",", ":")))
        for element, name in self._assets:
            if file := locate(_attribute(element, name)):
                element[name] = file
            else:
                element.extract()
        # A relative time such as "an hour ago" would go stale in a file.
        for time in self._root.find_all("time"):
            time.string = _attribute(time, "title") or time.text
        for head in self._root.find_all("head", limit=1):
            head.append(self._root.new_tag("script", defer="", src=MENUS))
        return str(self._root)

    def _rewrite_links(self, locate: Locate) -> None:
        for link, address in self._links:
            if file := locate(address):
                fragment = urlsplit(address).fragment
                link["href"] = file + (f"#{fragment}" if fragment else "")
            elif link.has_attr("download") or address.startswith("/api/") or link.find_parent("nav"):
                link.extract()
            else:
                link.name = "span"
                del link["href"]

    def _rewrite_forms(self, locate: Locate) -> None:
        for element, address in self._choices:
            if file := locate(address):
                element["data-page"] = file
            else:
                element.extract()
        for form in self._root.find_all("form"):
            for field in form.find_all(_FIELDS):
                is_choice = field.name == "select" or field.get("type") in ("radio", "checkbox")
                if not (is_choice and _is_menu(form)):
                    field.extract()
            for container in form.find_all(["label", "fieldset"]):
                if not container.find(_FIELDS):
                    container.extract()
            del form["action"]
            if not _is_menu(form):
                form.unwrap()
        for element in self._root.find_all(["button", "noscript"]):
            element.extract()


def _point_links(value: Any) -> Iterator[list[Any]]:
    """Yields each ``customdata`` list in a figure. They hold the addresses that its points open."""
    if isinstance(value, dict):
        if isinstance(value.get("customdata"), list):
            yield value["customdata"]
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            if isinstance(part, (dict, list)):
                yield from _point_links(part)
