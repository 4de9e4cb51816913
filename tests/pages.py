"""A real browser for the tests of pages. Any request, dialog or console error fails the test.

Tests import this both as a plugin and for its functions: PYTEST_DONT_REWRITE.
"""

import re
import shutil

import pytest

LAPTOP, PHONE = dict(width=1366, height=720), dict(width=375, height=740)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def watched_page(browser):
    page, faults = browser.new_page(permissions=["clipboard-read", "clipboard-write"]), []
    own = ("data:", "blob:")
    page.on(
        "request",
        lambda r: r.url.startswith(own) or r.is_navigation_request() or faults.append(r.url),
    )
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
    return page, faults


@pytest.fixture
def page(watched_page):
    page, faults = watched_page
    faults.clear()
    page.set_viewport_size(LAPTOP)
    yield page
    assert not faults, faults


def visit(page, folder, address=""):
    page.goto(f"{(folder / 'report.html').as_uri()}#{address}")
    settle(page)


def settle(page):
    """A change of address reaches the page's script only after the click that made it."""
    page.evaluate("new Promise(done => setTimeout(done))")


def follow(page, selector):
    page.locator(selector).locator("visible=true").first.click()
    settle(page)


def downloaded(page, action):
    with page.expect_download() as download:
        action()
    return download.value.path()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def shown(page, selector):
    return page.locator(selector).locator("visible=true")


def group_totals(page):
    return [int(re.search(r"\((\d+)\)$", t)[1]) for t in shown(page, ".group h2").all_inner_texts()]
