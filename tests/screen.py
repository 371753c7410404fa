"""A widget's page without a browser: send what page.js would report, and read what it would show."""

import html
import re
import uuid

import ipywidgets


class Screen:
    def __init__(self, app):
        self.page = ipywidgets.widget_serialization["from_json"](f"IPY_MODEL_{app.widget.link}", None)

    def __getitem__(self, part):
        return (self.page.sheets | self.page.controls | self.page.texts)[part]

    def use(self, part, value=None, gesture=None, *, refused=False):
        report = {"name": part, "value": value, "id": uuid.uuid4().hex}
        content = report | {"gesture": gesture or report["id"]}
        self.page.comm.handle_msg(
            {"content": {"data": {"method": "custom", "content": content}}, "buffers": []}
        )
        assert self.page.answered == report["id"]
        assert (self["message"]["role"] == "alert") == refused, self.said

    def pause(self):
        """Let the work in the background finish."""
        while self.page.wake:
            self.use("wake")

    def text(self, part):
        """The text of a part. Markup is left out, so what a model wrote shows only if it was escaped."""
        shown = self[part]
        return shown.get("textContent", html.unescape(re.sub(r"<[^>]*>", "", shown.get("innerHTML", ""))))

    def options(self, menu):
        """A menu's values by their labels."""
        found = re.findall(r'<option value="(.*?)">(.*?)<', self[menu]["innerHTML"])
        return {html.unescape(label): html.unescape(value) for value, label in found}

    def choose(self, menu, words):
        self.use(menu, next(value for label, value in self.options(menu).items() if words in label))

    def span(self, slider):
        return self[slider]["handle"]["min"], self[slider]["handle"]["max"]

    @property
    def said(self):
        return self.text("message")
