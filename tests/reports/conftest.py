"""Headless Chromium, in which any request or error fails the test."""

import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium-headless-shell")
    assert program, "./dev test installs chromium-headless-shell"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    pages, troubles = [], []

    def open_page(path, **options):
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("request", lambda request: request.url == path.as_uri() or troubles.append(request))
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(error))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert troubles == []
