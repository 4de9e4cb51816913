import csv
import io
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from a2e2_mm import correct_labels, diagnose
from a2e2_mm.diagnosis.forecast import Forecast, Gain, Outlook, Share
from a2e2_mm.measure.label_audit import LabelIssue
from a2e2_mm.views.directory import write_directory
from a2e2_mm.views.terminal import as_text
from benchmarks.synthetic import Kind, synthetic_evidence
from tests.pages import PHONE, downloaded, fits, follow, group_totals, settle, shown, visit

pytest_plugins = ["tests.pages"]

SCRIPT, FORMULA, TEX, PLAIN = NAMES = ("</script><img/src=x>", "=1+1", r"[$a_1&5%\{}]", "船")
COLOURS = ((200, 40, 40), (40, 200, 40), (40, 40, 200), (200, 200, 200))
TAKEN = {(SCRIPT, FORMULA): 0.4, (FORMULA, SCRIPT): 0.3, (TEX, PLAIN): 0.3}
VIEWS = ("summary", "losses", "verdicts", "verdict-1", "review", "confusion", "classes", "figures")


def on_disk(labels, folder):
    """Write the label files, and images in which each class has its colour."""
    images, files = (
        [f"{folder}/{name}.{end}" for name in labels.image_names] for end in ("bmp", "txt")
    )
    for image, (image_path, label_path) in enumerate(zip(images, files)):
        picture, lines = Image.new("RGB", (400, 1000)), []
        for row in np.flatnonzero(labels.image == image):
            corners, label = labels.corners[row].ravel().round(2).tolist(), labels.label[row]
            ImageDraw.Draw(picture).polygon(corners, COLOURS[label])
            lines.append(f"{' '.join(map(str, corners))} {NAMES[label]} 0\n")
        picture.save(image_path)
        (folder / label_path).write_text("".join(lines), encoding="utf-8")
    return replace(labels, image_paths=np.array(images), label_files=np.array(files))


def suspect(labels, row, kind, suggested, score):
    image, shift = labels.image[row], {"wrong-class": 0, "loose": 3, "missing": 70}[kind]
    labelled = kind != "missing"
    return LabelIssue(
        split=str(labels.split[image]),
        image=str(labels.image_names[image]),
        label_file=str(labels.label_files[image]),
        line=int(labels.line[row]) if labelled else None,
        kind=kind,
        label=NAMES[labels.label[row]] if labelled else None,
        suggested=suggested,
        score=score,
        corners=tuple((labels.corners[row] + shift).ravel().tolist()),
        sure=True,
        image_index=int(image),
        row=int(row) if labelled else None,
    )


@pytest.fixture(scope="module")
def diagnosis(tmp_path_factory):
    kinds = [Kind(name, (40 + 9 * (n // 2) * n, 30), 110 + n, 90) for n, name in enumerate(NAMES)]
    evidence = synthetic_evidence(kinds, TAKEN, dict.fromkeys(TAKEN, 0.04))
    labels = on_disk(evidence.annotations, tmp_path_factory.mktemp("data"))
    evidence.detections.box[:5, :2] += 90  # Five false positives, and five missed objects.
    evidence = replace(
        evidence, annotations=labels, truth=replace(evidence.truth, box=evidence.truth.box.copy())
    )
    evidence.truth.box[:5, :2] -= 90
    rows = np.flatnonzero(labels.label == 1)
    issues = [
        suspect(labels, rows[0], "wrong-class", SCRIPT, 0.9),
        suspect(labels, rows[1], "wrong-class", SCRIPT, 0.8),
        suspect(labels, rows[2], "wrong-class", SCRIPT, 0.7),
        suspect(labels, rows[3], "missing", TEX, 0.6),
        suspect(labels, rows[4], "loose", FORMULA, 0.5),
    ]
    return replace(diagnose(evidence), label_issues=issues)


@pytest.fixture(scope="module")
def folder(diagnosis, tmp_path_factory):
    write_directory(diagnosis, folder := tmp_path_factory.mktemp("runs") / "my run")
    return folder


def records(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_first_screen_answers_three_questions_and_explains_its_terms(page, folder, diagnosis):
    visit(page, folder)
    questions = page.locator("#summary h2").all_inner_texts()[:3]
    assert questions == ["Where does the mAP go?", "Why?", "What should I do first?"]
    first = page.locator("#first").bounding_box()
    assert first["y"] + first["height"] < 720
    text = page.inner_text("#summary")
    assert f"{diagnosis.losses[0].map_gain:+.3f}" in text and "do not add up" in text
    assert diagnosis.verdicts[0].summary in text and SCRIPT in text

    page.click("#first button")
    assert page.evaluate("navigator.clipboard.readText()") == page.inner_text("#first code")
    assert f"'{folder}'" in page.inner_text("#first code")
    page.hover("#summary h1 abbr")
    assert "Mean average precision" in page.inner_text("#tip")

    terminal = as_text(diagnosis, folder)
    parts = (
        "Where does the mAP",
        "Why?",
        "What should I do first?",
        page.inner_text("#first code"),
    )
    assert sorted(parts, key=terminal.index) == list(parts)


def test_every_count_opens_that_many_objects(page, folder):
    checked = 0
    for view in ("summary", "losses", "confusion", "classes"):
        visit(page, folder, view)
        links = shown(page, 'td a[href^="#objects"]').evaluate_all(
            "links => links.map(link => [link.hash, link.textContent])"
        )
        totals = page.evaluate("JSON.parse(document.querySelector('#gallery script').text).groups")
        for address, text in links:
            if count := re.fullmatch(r"(\d+)|\+[\d.]+ \((\d+)\)", text):
                keys = address.partition("=")[2].split(",")
                assert sum(totals[key]["total"] for key in keys) == int(count[1] or count[2]), (
                    address
                )
                checked += 1
    assert checked > 40


def test_a_cell_shows_its_objects_beside_correct_ones_and_says_how_many(page, folder, diagnosis):
    visit(page, folder, "confusion")
    follow(page, '#matrix a[href$="cell-0-1"]')
    total, pictures = diagnosis.confusion["matrix"][0][1], shown(page, ".group .thumbnail")
    assert group_totals(page) == [total]
    assert f"{pictures.count()} of {total} are shown: those with the highest" in page.inner_text(
        "main"
    )
    assert pictures.first.locator("polygon.label, polygon.found").count() == 2
    titles = shown(page, "aside h3").all_inner_texts()
    assert titles == [f"{name}, detected correctly" for name in (SCRIPT, FORMULA)]
    for picture, colour in zip((pictures.first, shown(page, "aside .thumbnail").last), COLOURS):
        pixels = Image.open(io.BytesIO(picture.locator("svg").screenshot())).convert("RGB")
        assert np.allclose(pixels.getpixel((pixels.width // 2,) * 2), colour, atol=20)

    page.click("text=List with files")
    assert shown(page, ".group tbody tr").count() == total
    in_file = [r for r in records(folder / "objects.csv") if r["detected"] == f"'{FORMULA}"]
    assert sum(row["label"] == SCRIPT for row in in_file) == total
    assert len(records(folder / "errors.csv")) == sum(loss.errors for loss in diagnosis.losses)


def test_an_object_opens_with_its_file_and_line_and_back_undoes_each_step(page, folder):
    visit(page, folder)
    follow(page, "#summary .line a")
    follow(page, ".group .thumbnail")
    facts = dict(zip(*(page.locator(f"dialog {tag}").all_inner_texts() for tag in ("dt", "dd"))))
    lines = (folder / facts["Label file"]).read_text(encoding="utf-8").splitlines()
    assert lines[int(facts["Line"]) - 1].split()[8] == facts["Label"] != facts["Detected"]
    assert facts["Image"].endswith(".bmp") and page.locator("dialog .details svg").count() == 2

    before = page.inner_text("dialog .details")
    page.keyboard.press("ArrowRight")
    after = page.inner_text("dialog .details")
    page.reload()
    assert page.inner_text("dialog .details") == after != before
    for heading in ("–", "mAP is"):
        page.go_back()
        settle(page)
        assert heading in shown(page, "h1").inner_text() and not page.is_visible("dialog")


def test_a_review_by_keyboard_survives_a_reload_and_corrects_a_copy(
    page, folder, diagnosis, tmp_path
):
    visit(page, folder, "review")
    for key in ("a", "r"):
        page.keyboard.press(key)
    visit(page, folder, "review")
    page.reload()
    assert "3 of 5. Suspected labels: 1 accepted, 1 rejected" in page.inner_text("#review")
    for key in ("c", "End", "Enter", "a", "a", "u"):
        page.keyboard.press(key)
    saved = downloaded(page, lambda: page.keyboard.press("s"))

    rows, issues = records(saved), records(folder / "label_issues.csv")
    assert list(rows[0]) == [*issues[0], "decision"]
    rows.sort(key=lambda row: row["score"], reverse=True)
    decisions = [("accept", SCRIPT), ("reject", SCRIPT), ("accept", PLAIN), ("accept", TEX)]
    assert [(row["decision"], row["suggested"]) for row in rows] == decisions

    (copy,) = correct_labels(saved, tmp_path / "corrected").copies.values()
    for issue, name in zip(diagnosis.label_issues, (SCRIPT, FORMULA, PLAIN)):
        lines = (copy / f"{issue.image}.txt").read_text(encoding="utf-8").splitlines()
        assert lines[issue.line - 1].split()[8] == name


def test_tables_and_figures_are_exported_with_names_as_text(page, folder):
    visit(page, folder, "classes")
    rows = records(downloaded(page, lambda: page.click("#classes button:text-is('CSV')")))
    assert [row["class"] for row in rows] == [SCRIPT, f"'{FORMULA}", TEX, PLAIN]
    assert [row["name"] for row in records(folder / "classes.csv")] == [r["class"] for r in rows]
    latex = downloaded(page, lambda: page.click("#classes button:text-is('LaTeX')"))
    lines = latex.read_text(encoding="utf-8").splitlines()
    assert lines[0] == r"\begin{tabular}{lrrrrrrr}" and lines[2].endswith(r"$\sigma^2_b$ \\")
    assert lines[6].startswith(r"{[}\$a\_1\&5\%\textbackslash{}\{\}] & 112 & 90 & ")

    visit(page, folder, "figures")
    buttons = shown(page, "a[download]")
    assert buttons.count() == len(list(folder.glob("figures/*.png"))) == 7
    pdf = downloaded(page, buttons.first.click).read_bytes()
    assert pdf.startswith(b"%PDF") and pdf == (folder / "figures/losses.pdf").read_bytes()


def test_every_view_fits_a_phone_and_print_has_them_all(page, folder):
    page.set_viewport_size(PHONE)
    for view in (*VIEWS, "objects?of=loss-class&list=loss-class&open=0", "objects?of=nothing"):
        visit(page, folder, view)
        assert fits(page), view
    visit(page, folder)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert shown(page, "#classes tbody tr").count() == 4 and shown(page, ".thumbnail").count()
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert shown(page, "h1").count() == 1


def test_tables_of_200_classes_sort_filter_search_and_keep_that_in_the_address(page, tmp_path):
    kinds = [Kind(f"type {n}", (40 + n, 30), 3 + n % 7, 4) for n in range(200)]
    evidence = synthetic_evidence(kinds, {("type 150", "type 7"): 0.5})
    write_directory(diagnose(replace(evidence, fit=None, rois=None)), tmp_path)
    visit(page, tmp_path, "classes")

    def column(number):
        return page.locator(f"#classes tbody td:nth-child({number})").all_inner_texts()

    page.click("#classes th:nth-child(2) button")
    assert column(2) == ["9"] * 28 + ["8"] * 12
    page.fill("#classes [name='classes.search']", "TYPE 19")
    page.click("#classes button:text-is('Filter')")
    page.fill("#classes [name='classes.1']", ">= 8")
    page.reload()
    assert column(1) == ["type 195", "type 19", "type 194"]
    page.go_back()
    settle(page)
    assert column(1)[:2] == ["type 0", "type 1"]

    visit(page, tmp_path, "confusion")
    assert "40 of 200 classes" in page.inner_text("#matrix") and "of 19,900" in page.inner_text(
        "#pairs"
    )
    page.fill("#matrix input", "type 150")
    assert page.locator("#matrix th[scope=row]").all_inner_texts() == [
        "type 7",
        "type 150",
        "background",
    ]
    visit(page, tmp_path)
    assert f"a2e2 report {tmp_path} --images" in page.inner_text("#summary .warning")


def test_a_forecast_is_in_the_terminal_and_the_page(page, diagnosis, tmp_path):
    def outlook(*classes):
        gains = [Gain(times, times / 100, times / 400, (0, times / 50)) for times in (1.5, 2, 3, 4)]
        return Outlook(classes, 110, 0.5, gains)

    classes, budget = list(map(outlook, NAMES)), [Share(TEX, 300, 0.011), Share(PLAIN, 200, 0.004)]
    forecast = Forecast(0.5, outlook(*NAMES), classes, [outlook(TEX, PLAIN)], budget)
    write_directory(diagnosis := replace(diagnosis, forecast=forecast), tmp_path)
    visit(page, tmp_path)
    follow(page, "text=See the forecast")
    for text in (page.inner_text("main"), as_text(diagnosis)):
        assert text.count("+0.040 (+0.000 to +0.080)") == 6
        assert re.search(rf"{PLAIN}\s+200\s+\+0.004", text)
    assert shown(page, "a[download='learning_curves.pdf']").count() == 1


def test_the_json_has_the_losses_and_leaves_the_suspected_labels_to_their_table(folder, diagnosis):
    document = json.loads((folder / "diagnosis.json").read_text(encoding="utf-8"))
    totals = [row for row in records(folder / "losses.csv") if not row["by"]]
    for loss, entry, row in zip(diagnosis.losses, document["losses"], totals):
        assert (entry["kind"], entry["errors"], entry["map_gain"]) == (
            loss.kind,
            loss.errors,
            loss.map_gain,
        )
        assert float(row["map_gain"]) == loss.map_gain
    assert len(totals) == 6 and "label_issues" not in document
