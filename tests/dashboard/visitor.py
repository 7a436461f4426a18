"""The dashboard without a browser: one request at a time, with no redirect followed."""

import html
import json
import re
from contextlib import closing
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlsplit

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


def link_for(user, *args):
    return user("dashboard", "--no-browser", *args).stdout.strip()


class Reply(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def words(self):
        """What a reader sees of a page."""
        main = self.body.decode().partition("<main")[2].partition(">")[2].partition("</main>")[0]
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())

    @property
    def json(self):
        return json.loads(self.body)


class Visitor:
    def __init__(self, link):
        url = urlsplit(link)
        self.address, self.cookie = url.netloc, ""
        self.entrance = f"{url.path}?{url.query}"

    @classmethod
    def signed_in(cls, user):
        visitor = cls(link_for(user))
        assert visitor.request("GET", visitor.entrance).status == 303
        return visitor

    def request(self, method, path, headers=None, body=None):
        with closing(HTTPConnection(self.address, timeout=60)) as connection:
            connection.request(method, path, body, {"Cookie": self.cookie} | (headers or {}))
            reply = connection.getresponse()
            if cookie := reply.getheader("set-cookie"):
                self.cookie = cookie.partition(";")[0]
            return Reply(reply.status, dict(reply.getheaders()), reply.read())

    def get(self, path):
        reply = self.request("GET", path)
        assert reply.status == 200, reply
        return reply

    @property
    def csrf_token(self):
        return re.search(r'name="csrf" content="(\w+)"', self.get("/jobs").body.decode())[1]

    def post(self, path):
        return self.request("POST", path, {"Skerry-Csrf": self.csrf_token})

    def listed(self, query=""):
        return re.findall(r'<tr id="job-(\d+)"', self.get(f"/jobs{query}").body.decode())
