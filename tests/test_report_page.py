import csv
import shutil

import pytest

from a2e2_mm import diagnose
from a2e2_mm.views.directory import write_directory
from benchmarks.synthetic import Kind, synthetic_evidence

HOSTILE = ("<script>alert(1)</script>", "=1+1")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module", params=[2, 60])
def folder(request, tmp_path_factory):
    names = [*HOSTILE, *(f"$type_{n}$" for n in range(request.param - 2))]
    kinds = [Kind(name, (40 + n // 2, 30), 150 + n, 60) for n, name in enumerate(names)]
    taken = dict.fromkeys(zip(names[::2], names[1::2]), 0.3)
    folder = tmp_path_factory.mktemp("report")
    write_directory(diagnose(synthetic_evidence(kinds, taken, dict.fromkeys(taken, 0.04))), folder)
    return folder


def test_the_page_works_offline_and_keeps_names_as_text(browser, folder):
    page, events = browser.new_page(viewport=dict(width=1200, height=800)), []
    for event in ("request", "dialog", "pageerror"):
        page.on(event, lambda detail: events.append(detail))
    page.goto((folder / "report.html").as_uri())
    assert [event.url for event in events if not event.url.startswith("data:")] == [page.url]
    assert "errors" in page.inner_text("h1")
    assert " and ".join(HOSTILE) in page.inner_text("#summary")
    assert page.locator("#summary tbody tr").first.bounding_box()["y"] < 400
    assert page.evaluate("document.documentElement.scrollWidth") <= 1200
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 6

    page.click("#classes th:nth-child(2) button")
    counts = list(map(int, page.locator("#classes tbody td:nth-child(2)").all_inner_texts()))
    assert counts == sorted(counts, reverse=True) != sorted(counts)


def test_figures_are_saved_for_papers_and_names_stay_text_in_csv(folder):
    assert len(list(folder.glob("figures/*.pdf"))) == len(list(folder.glob("figures/*.png"))) == 6
    with (folder / "classes.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["name"] for row in csv.DictReader(file)][:2] == [HOSTILE[0], "'=1+1"]
