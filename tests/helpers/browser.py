"""Headless Chromium, and what a reader of the page can see in it."""

import shutil
from contextlib import contextmanager

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


class Tabs:
    """Opens pages, and notes every error, dialog and request for anything but the page itself."""

    def __init__(self, browser, folder):
        self._browser, self._folder, self._pages = browser, folder, []
        self.surprises = []

    def visit(self, url, width=1440, height=900, **options):
        page = self._browser.new_page(viewport={"width": width, "height": height}, **options)
        self._pages.append(page)
        own = url.partition("#")[0].rpartition("@")[2]

        def on_console(message):
            if not message.text.startswith("Failed to load resource"):  # Some tests ask for that.
                self.surprises.append(message)

        def on_request(request):
            if not request.url.endswith(own):
                self.surprises.append(request)

        page.on("console", on_console)
        page.on("request", on_request)
        for event in ("pageerror", "dialog"):
            page.on(event, lambda event: self.surprises.append(event))
        page.goto(url)
        return page

    def save_and_visit(self, html, **options):
        path = self._folder / f"report-{len(self._pages)}.html"
        path.write_text(html)
        return self.visit(path.as_uri(), **options)

    def close(self):
        for page in self._pages:
            page.close()


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def row_names(page, table="matrix"):
    return texts(page, f"#{table} tr[data-row]:visible bdi")


def labels(page, selector):
    return page.eval_on_selector_all(selector, "cells => cells.map((cell) => cell.ariaLabel)")


def copy(page, button):
    """Press a button, and return what it put on the clipboard."""
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.click(button)
    page.wait_for_selector(f"{button}:text('Copied')")
    return page.evaluate("navigator.clipboard.readText()")
