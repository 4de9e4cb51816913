"""The pages of `geometry`, `remedy` and `compare`."""

from a2e2_mm import diagnose, diagnose_labels
from a2e2_mm.remedies.comparison import compare
from a2e2_mm.remedies.plan import Planner
from a2e2_mm.views.remedies import write_comparison_folder, write_remedies_folder
from a2e2_mm.views.terminal import as_text
from tests.cases import dota_line, four_cases, write_fleet
from tests.pages import PHONE, fits, follow, group_totals, visit

pytest_plugins = ["tests.pages"]


def test_labels_whose_sizes_cannot_be_judged_are_not_called_free_of_risk(page, tmp_path):
    labels = write_fleet(
        tmp_path / "labels", {"a": (60, 50), "b": (30, 10)}, scale=lambda n: 1 + n % 3
    )
    text = as_text(diagnose_labels(labels, tmp_path / "run"))
    visit(page, tmp_path / "run")
    assert page.inner_text("#summary h1") == "The sizes in these labels cannot be judged"
    assert (
        "cannot be judged" in text
        and "--gsd" in text
        and "--gsd" in page.inner_text("#summary .warning")
    )


def test_large_objects_are_unusual_sizes_and_not_label_errors(page, tmp_path):
    labels = write_fleet(tmp_path / "labels", {"barge": (40, 10)}, 60, header=lambda _: "gsd:1\n")
    large = "".join(dota_line("barge", 200 * n, 0, 80 + n, 20) for n in range(5))
    (labels / "port.txt").write_text(f"gsd:1\n{large}")
    text = as_text(diagnose_labels(labels, tmp_path / "run"))
    visit(page, tmp_path / "run")
    for view in (text, page.inner_text("#summary")):
        assert "5 objects of unusual size" in view and "sub-type" in view
        assert "label error" not in view and "no risk" not in view
    follow(page, "a:has-text('an unusual size')")
    assert group_totals(page) == [5]


def test_the_pages_of_remedy_and_compare_give_commands_and_fit_a_phone(page, tmp_path):
    before, after = diagnose(four_cases()), four_cases(lost=0.2, seed=1)
    remedies = Planner(before, 10, None).remedies({}, None)
    write_remedies_folder(remedies, {}, [], False, tmp_path / "a b", tmp_path / "run")
    page.set_viewport_size(PHONE)
    visit(page, tmp_path / "a b")
    remedy = next(remedy for remedy in remedies if remedy.source == "collapsed")
    commands, work_dir = page.locator(".command code").all_inner_texts(), f"work_dirs/{remedy.name}"
    assert f"""python "$TRAIN" '{tmp_path}/a b/{remedy.config}' --work-dir {work_dir}""" in commands
    assert any(line.startswith(f"a2e2 compare {tmp_path}/run {work_dir} ") for line in commands)
    assert fits(page)

    comparison = compare(before.measurements.evidence, after, remedy.predictions)
    write_comparison_folder(comparison, tmp_path / "compared")
    visit(page, tmp_path / "compared")
    assert page.locator("#observations tbody tr").count() == len(comparison.observations) > 0
    assert fits(page)
