"""The console over plain HTTP: signing in, reading a page, and sending its form as a browser would."""

import html
import re
from contextlib import contextmanager
from html.parser import HTMLParser

from app.web.console.routing import SIGN_IN
from tests.servers import ADMIN_KEY


@contextmanager
def signed_in_client(server, key=ADMIN_KEY):
    with server.client_with(None) as console:
        console.headers["Origin"] = server.url
        console.post(SIGN_IN, data={"key": key})
        yield console


def words(response):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def faults(response):
    """Return the message at each marked control or row."""
    places = r'<small id="([^"]*)-hint">|<input type="hidden" name="([^"]*)">\s*<small>'
    found = re.findall(rf'(?:{places})<strong class="fault">(.*?)</strong>', response.text)
    return {control or row: html.unescape(message) for control, row, message in found}


class Controls(HTMLParser):
    """The names of a page's controls, and the values that a browser would send of them."""

    def __init__(self, response):
        super().__init__()
        self.names, self.values, self._open = set(), {}, None
        self.feed(response.text)

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        name, value = attributes.get("name"), attributes.get("value") or ""
        if tag == "option" and self._open and ("selected" in attributes or self._open not in self.values):
            self.values[self._open] = [value]
        elif name and tag in ("input", "select", "textarea"):
            self.names.add(name)
            if tag != "input":
                self._open = name
            elif attributes["type"] not in ("checkbox", "radio") or "checked" in attributes:
                self.values.setdefault(name, []).append(value)

    def handle_data(self, data):
        if self._open and self.lasttag == "textarea":
            self.values[self._open] = [data.replace("\n", "\r\n")]

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._open = None


def send(console, page, changes=(), button=None):
    """Post a page's form, with `changes` typed into controls that it has."""
    controls = Controls(page)
    assert set(changes) <= controls.names, words(page)
    return console.post(page.url.path, data=controls.values | dict(changes) | (button or {}))
