import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from a2e2_mm import A2E2Error, compare_runs, diagnose, write_remedies
from a2e2_mm.cli import main
from a2e2_mm.diagnosis.forecast import Forecast, Gain, Outlook
from a2e2_mm.evidence.config_source import ConfigSource, file_hash
from a2e2_mm.evidence.records import Run
from a2e2_mm.remedies.comparison import compare
from a2e2_mm.remedies.forecast_check import check_forecast
from a2e2_mm.remedies.paired import Resampled
from a2e2_mm.remedies.plan import Planner
from a2e2_mm.remedies.predictions import Prediction
from a2e2_mm.remedies.size_split import fit_two_sizes
from a2e2_mm.views.directory import save_evidence
from benchmarks.synthetic import synthetic_evidence
from tests.cases import PAPER_KINDS, four_cases

CONFIG = dict(
    model=dict(roi_head=dict(bbox_head=dict(num_classes=10))),
    train_cfg=dict(max_epochs=12),
    train_dataloader=dict(dataset=dict(type="DOTADataset")),
    val_evaluator=dict(type="DOTAMetric"),
    work_dir="the/diagnosed/run",
)


def paper_verdicts(evidence):
    """The paper's four cases, so that these tests hold whatever the rules decide."""
    diagnosis = diagnose(evidence)
    cases = {
        "collapsed": ("ARJ21",),
        "contested": ("A220", "A350"),
        "heterogeneity": ("A330",),
        "affinity": ("Boeing787", "A330"),
    }
    some = replace(diagnosis.verdicts[0], side=0, shown_by="size")
    verdicts = [replace(some, source=source, classes=cases[source]) for source in cases]
    return replace(diagnosis, verdicts=verdicts)


@pytest.fixture(autouse=True)
def four_verdicts(monkeypatch):
    monkeypatch.setattr("a2e2_mm.commands.remedy.diagnose", paper_verdicts)


def stored(folder, evidence):
    folder.mkdir()
    replace(evidence, run=replace(evidence.run, config=ConfigSource.of(CONFIG))).save(
        folder / "evidence.npz"
    )
    return folder


@pytest.fixture
def before(tmp_path):
    return stored(tmp_path / "before", four_cases())


def outcomes(before, **after):
    comparison = compare_runs(before, stored(before.parent / "after", four_cases(seed=1, **after)))
    return {case.source: (case.outcome, case.absorbed) for case in comparison.cases}


def test_each_verdict_gets_what_acts_on_it(before, tmp_path):
    remedies = {remedy.source: remedy for remedy in write_remedies(before, tmp_path / "out")}
    labels = four_cases().annotations
    training = {f"{name}.png" for name in labels.image_names[labels.split == "train"]}
    collapsed, contested, combined = (
        remedies[source].treatment.repeats for source in ("collapsed", "contested", "combined")
    )
    assert combined == {**collapsed, **contested} and set(combined) <= training
    assert len(contested) == 50 and set(combined.values()) == {10}
    exposure = remedies["collapsed"].exposure
    assert exposure.pop("ARJ21") == 10 and all(1 < times < 2 for times in exposure.values())
    assert remedies["affinity"].treatment is None
    assert len(list(tmp_path.glob("out/*.py"))) == 5
    assert "the/diagnosed/run" not in (tmp_path / "out/untreated.py").read_text()
    predicted = json.loads((tmp_path / "out/predictions.json").read_text())["predictions"]
    assert {entry["expected"] for entry in predicted["combined"]} == {"up", "down", "same", "shown"}


def test_labels_are_reviewed_a_schedule_is_lengthened_and_looks_split_a_class():
    diagnosis = diagnose(four_cases())
    labels, some = diagnosis.measurements.evidence.annotations, diagnosis.verdicts[0]
    rows = np.flatnonzero(labels.label == 0)
    verdicts = [
        replace(some, source="mislabelled", classes=("A220", "A321")),
        replace(some, source="undertrained", classes=("A330",)),
        replace(some, source="undertrained", classes=("A350", "other")),
        replace(
            some,
            source="heterogeneity",
            classes=("Boeing737",),
            side=None,
            sub_types=(rows[::2].tolist(), rows[1::2].tolist()),
        ),
    ]
    review, longer, split = Planner(replace(diagnosis, verdicts=verdicts), 10, None).remedies(
        {}, None
    )
    assert not review.config and "--export" in review.command
    assert longer.config and [p.quantity for p in longer.predictions] == ["ap", "confusion"]
    (sub_type,) = split.treatment.sub_types
    found = [
        np.flatnonzero(labels.image_names[labels.image] == key[:-4])[position]
        for key, positions in sub_type.objects.items()
        for position in positions
    ]
    assert found == [row for row in rows[1::2] if labels.split[labels.image[row]] == "train"]


def test_remedy_twice_leaves_no_stale_config_and_loses_no_edit(before, tmp_path):
    out = tmp_path / "out"
    first = write_remedies(before, out, split_at={"A350": 70})
    second = write_remedies(before, out)
    configs = {remedy.config for remedy in second if remedy.config} | {"untreated.py"}
    assert len(second) < len(first) and {path.name for path in out.glob("*.py")} == configs
    assert not (out / "earlier").exists()
    (out / "untreated.py").write_text("mine = 1")
    write_remedies(before, out)
    assert {path.name for path in out.glob("earlier/1/*.py")} == configs
    assert (out / "earlier/1/untreated.py").read_text() == "mine = 1"


def test_a_config_that_has_moved_changed_or_gone_is_followed_or_named(tmp_path, capsys):
    config, run = tmp_path / "new/configs/a.py", tmp_path / "new/run"
    config.parent.mkdir(parents=True)
    config.write_text("model = dict()")

    def said(path):
        source = ConfigSource(str(path), {str(path): digest}, withheld=("visualizer.api_key",))
        save_evidence(replace(four_cases(), run=Run("val", config=source)), run)
        write_remedies(run, tmp_path / "out")
        shutil.rmtree(run)
        return capsys.readouterr().err

    digest = file_hash(config)
    assert "has gone" not in said(tmp_path / "old/configs/a.py")
    assert str(config) in (tmp_path / "out/untreated.py").read_text()
    config.write_text("model = dict(depth=18)")
    assert "a.py has changed" in said(config)
    config.unlink()
    last = said(config)
    assert "a.py has gone" in last and "visualizer.api_key" in last


def test_a_stated_split_with_a_control(before, tmp_path):
    remedies = write_remedies(
        before, tmp_path / "out", split_at={"boeing787": 59.2}, control_class="A321"
    )
    (split,) = (remedy for remedy in remedies if remedy.case == "Boeing787")
    sizes = [sum(map(len, sub_type.objects.values())) for sub_type in split.treatment.sub_types]
    mean = 59.6 if "whose wing" in split.action else 58.8  # Its sides vary alike.
    assert sizes == pytest.approx([1000 * norm.sf(59.2, mean, mean * 0.062), 500], abs=35)
    # These sizes have one mode, so a split is little better than a coin.
    assert 0.25 < split.split["misassignment_rate"] <= 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--split-at", "A330=6234"], "does not split A330"),
        (["--split-at", "A330"], "takes CLASS=SIZE"),
        (["--split-at", "A380=60"], "A380"),
        (["--times", "0"], "times must be"),
    ],
)
def test_bad_options_are_refused(before, tmp_path, options, message):
    with pytest.raises(SystemExit, match=message):
        main(["remedy", str(before), "--work-dir", str(tmp_path / "out"), *options])


def test_the_estimated_split_finds_the_planted_one():
    rng = np.random.default_rng(0)
    large = rng.random(20_000) < 0.3
    sizes = np.where(large, 66, 58) * rng.lognormal(0, 0.05, len(large))
    mixture = fit_two_sizes(sizes, 0.04)
    wrong = ((sizes > mixture.threshold) != large).mean()
    assert mixture.misassigned(mixture.threshold) == pytest.approx(wrong, abs=0.01)
    assert wrong < min(((sizes > size) != large).mean() for size in range(55, 70)) + 0.003


def test_a_cure_is_confirmed(before):
    found = outcomes(before, lost=0.3, contested=(0.05, 0.05), mi=0.18)
    assert found == {"collapsed": ("confirmed", None), "contested": ("confirmed", None)}


def judged(before, after, *prediction):
    (row,) = compare(before, after, [Prediction(*prediction)]).observations
    return row


def test_a_longer_schedule_is_judged_against_zero_since_it_treats_every_class():
    def run(share, seed):
        names = [kind.name for kind in PAPER_KINDS]
        return synthetic_evidence(
            PAPER_KINDS, dict.fromkeys(zip(names, names[1:] + names[:1]), share), {}, seed=seed
        )

    runs, pair = (run(0.4, 0), run(0.05, 1)), ("A220", "A321")
    assert judged(*runs, "undertrained", pair, "confusion", "down").outcome == "confirmed"
    assert judged(*runs, "contested", pair, "confusion", "down").outcome != "confirmed"


def test_runs_are_both_scored_on_the_corrected_labels():
    before, after = four_cases(), four_cases(seed=1)
    label = before.annotations.label.copy()
    wrong = np.flatnonzero(before.truth.label == 0)[::2]
    label[before.truth.row[wrong]] = 1
    mislabelled = replace(
        before,
        annotations=replace(before.annotations, label=label),
        truth=replace(before.truth, label=label[before.truth.row]),
    )
    prediction = "unlabelled", ("Boeing737",), "ap", "up"
    assert (
        judged(mislabelled, after, *prediction).before == judged(before, after, *prediction).before
    )


@pytest.mark.parametrize(("gain", "outcome"), [(0.02, "above"), (0.6, "within"), (3, "below")])
def test_a_forecast_is_checked_at_the_amount_of_data_that_was_added(gain, outcome):
    gains = [Gain(2, gain / 2, 0, (0, gain)), Gain(4, gain, 0, (gain / 2, 2 * gain))]
    outlooks = [Outlook((name,), 100, 0.5, gains) for name in "ab"]
    forecast = Forecast(0.5, outlooks[0], outlooks, [], [])
    before, after = (
        {"ap": Resampled(np.array(ap), None), "train_count": Resampled(np.array(count), None)}
        for ap, count in (([0.4, 0.5], [100, 100]), ([0.9, 0.5], [283, 100]))
    )
    (check,) = check_forecast(forecast, before, after, ["a", "b"])
    assert (check.name, check.observed, check.outcome) == ("a", 0.5, outcome)
    assert check.forecast == pytest.approx(0.75 * gain, rel=0.01)


def test_a_new_seed_alone_confirms_nothing(before):
    assert outcomes(before) == {"collapsed": ("refuted", None), "contested": ("refuted", None)}


def test_one_quantity_alone_confirms_nothing(before, tmp_path):
    comparison = compare_runs(before, stored(tmp_path / "after", four_cases(mi=0.1, seed=1)))
    (mi,) = (row for row in comparison.observations if row.quantity == "mi")
    assert mi.interval[1] < 0 and mi.outcome == "inconclusive"


def test_a_fall_in_mi_from_a_moved_boundary_is_flagged(before):
    assert outcomes(before, contested=(0.4, 0), mi=0.1)["contested"] == ("refuted", "A220")


@pytest.mark.parametrize(
    ("after", "message"),
    [
        (dict(), "the same model"),
        (dict(kinds=PAPER_KINDS[1:]), "has the classes"),
        (dict(kinds=[kind._replace(val=40) for kind in PAPER_KINDS]), "different images or labels"),
        (dict(prior_precision=1.0), "different prior"),
    ],
)
def test_runs_that_cannot_be_compared_are_refused(before, tmp_path, after, message):
    with pytest.raises(A2E2Error, match=message):
        compare_runs(before, stored(tmp_path / "after", four_cases(**after)))


def test_compare_writes_its_tables_from_a_predictions_file(before, tmp_path, capsys):
    write_remedies(before, tmp_path / "out")
    after = stored(tmp_path / "after", four_cases(lost=0.3, seed=1))
    arguments = ["compare", str(before), str(after), "--work-dir"]
    main([*arguments, str(tmp_path / "c"), "--predictions", str(tmp_path / "out/predictions.json")])
    assert "ARJ21 (collapsed): confirmed" in capsys.readouterr().out
    assert "confirmed for 1 of 3" in (tmp_path / "c/report.html").read_text("utf-8")
    with pytest.raises(SystemExit, match="Choose another --work-dir"):
        main([*arguments, str(tmp_path / "out")])


def test_a_moved_boundary_refutes_no_fall_that_is_still_open():
    before, after = (
        four_cases(seed=seed, contested=shares)
        for seed, shares in ((0, (0.2, 0.2)), (1, (0.32, 0)))
    )
    seen = judged(before, after, "contested", ("A220", "A350"), "confusion", "down")
    assert seen.outcome == "inconclusive" and "A220 is now taken" in seen.remark
