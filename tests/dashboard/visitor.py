"""A browser without a script: it keeps cookies, follows links and submits the forms that a page holds."""

import html
import re
from contextlib import closing, contextmanager
from html.parser import HTMLParser

import httpx

from perdure.dashboard import Dashboard, User


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.status, self.markup, self.url = response.status_code, response.text, response.url
        self.forms, self.tags = {}, []
        self.feed(self.markup)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self.tags.append((tag, given))
        if tag == "form":
            self._fields = self.forms.setdefault(given["action"], {})
        elif tag == "input" and given.get("type") == "hidden":
            self._fields.setdefault(given["name"], given["value"])

    def text(self, id="content"):
        """The words of the element with this id, with white space collapsed."""
        tag, inner = re.search(rf'<(\w+)[^>]* id="{id}"[^>]*>(.*)', self.markup, re.DOTALL).groups()
        return _words(inner if id == "content" else inner.partition(f"</{tag}>")[0])

    @property
    def notice(self):
        return _words(" ".join(re.findall(r'<p class="notice[^>]*>(.*?)</p>', self.markup, re.DOTALL)))

    @property
    def runs(self):
        """The ids of the runs in its tables."""
        return [given["data-key"] for tag, given in self.tags if tag == "tr" and "data-key" in given]

    def link(self, words):
        links = re.findall(r'<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>', self.markup)
        return next((html.unescape(address) for address, label in links if words in _words(label)), None)

    def offers(self, action):
        return next((address for address in self.forms if address.endswith(f"/{action}")), None)


def _words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


class Visitor:
    def __init__(self, app):
        self.http = httpx.Client(transport=httpx.WSGITransport(app), base_url="http://dashboard.test")

    def get(self, address, **params):
        return Page(self.http.get(address, params=params or None, follow_redirects=True))

    def open(self, run):
        return self.get(f"/runs/{run.id}")

    def submit(self, page, action, **typed):
        address = page.offers(action)
        return Page(self.http.post(address, data=page.forms[address] | typed, follow_redirects=True))


@contextmanager
def visiting(url, **options):
    with closing(Dashboard(url, **{"auth": lambda request: User("ada"), **options})) as dashboard:
        yield Visitor(dashboard.wsgi())
