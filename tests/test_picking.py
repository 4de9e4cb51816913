from dataclasses import fields, replace
from types import SimpleNamespace

import numpy as np
import pytest

from a2e2_mm.diagnosis.forecast import Forecast, Gain, Outlook
from a2e2_mm.uncertainty.needs import Needs
from a2e2_mm.uncertainty.picking import Candidate, pick
from a2e2_mm.uncertainty.records import Assessed

CLASSES = {"common": (500, 0.6), "rare": (5, 0.6), "twin": (5, 0.4), "twin-b": (5, 0.4)}


def forecast_of(**gains):
    outlooks = [
        Outlook((name,), 1, 0.5, [Gain(t, g, g, (g, g)) for t, g in zip((2, 4), own)])
        for name, own in gains.items()
    ]
    return Forecast(0.5, outlooks[0], outlooks, [], [])


def needs(forecast=None, collapsed=()):
    def verdict(source, *classes):
        return SimpleNamespace(
            source=source, classes=classes, case=" – ".join(classes), map_gain=0.1
        )

    rows = [SimpleNamespace(name=n, train_count=c, ap=ap) for n, (c, ap) in CLASSES.items()]
    reducible = [verdict("collapsed", name) for name in collapsed]
    verdicts = [verdict("affinity", "twin", "twin-b"), *reducible]
    diagnosis = SimpleNamespace(classes=rows, verdicts=verdicts, reducible=reducible)
    return Needs.of(diagnosis, forecast)


def pool(*images, looks=None):
    """Each image is a list of class names. Those with one look show the same objects."""
    candidates = []
    for number, names in enumerate(images):
        rng = np.random.default_rng(looks[number] if looks else number)
        shares = np.eye(4)[[list(CLASSES).index(name) for name in names]].reshape(-1, 4)
        found = dict(
            score=np.ones(len(names)),
            class_shares=0.96 * shares + 0.01,
            epistemic_score=np.full(len(names), 0.5),
            embedding=rng.normal(size=(len(names), 8)) / 4 + number / 1000,
        )
        found = Assessed(**{field.name: found.get(field.name) for field in fields(Assessed)})
        candidates.append(Candidate.of(number, None, found, 1.0))
    return candidates


def picked(*arguments):
    return [chosen.image for chosen in pick(*arguments)]


def test_the_scarce_class_comes_first_and_the_pick_says_why():
    candidates = pool(["common"] * 2, ["rare"] * 2, ["rare", *["common"] * 30], [])
    first, *_ = picks = pick(candidates, needs(collapsed=["rare"]), 100)
    assert (first.image, first.mostly_for, first.objects) == (1, "rare", 2) and len(picks) == 3
    assert (
        first.reason
        == "It holds about 2 rare. Training has 5, and the verdict on rare is collapsed."
    )


def test_nothing_is_spent_on_a_pair_that_data_cannot_teach():
    assert picked(pool(["twin", "twin-b"], ["common"], ["twin"]), needs(), 100) == [1]
    assert picked(pool(["twin"], ["common"]), needs(collapsed=["twin"]), 1) == [0]


def test_one_of_several_neighbouring_frames_is_picked():
    candidates = pool(*[["rare"]] * 5, looks=[0, 0, 0, 1, 1])
    assert sorted(number // 3 for number in picked(candidates, needs(), 100)) == [0, 1]


def test_the_same_view_makes_objects_that_differ_a_little_count_as_the_same():
    (first,) = pool(["rare"])
    second = replace(first, image=1, embedding=first.embedding + 0.1)
    views = np.random.default_rng(0).integers(0, 255, (2, 16, 16))
    for view, expected in ((views[0] + 9, [0]), (views[1], [0, 1])):
        frames = replace(first, view=views[0]), replace(second, view=view)
        assert picked(frames, needs(), 100) == expected


@pytest.mark.parametrize("budget", [1, 7, 40])
def test_a_budget_is_spent_to_within_half_an_image_and_a_larger_one_only_adds(budget):
    rng = np.random.default_rng(0)
    candidates = pool(
        *(list(rng.choice(["common", "rare"], rng.integers(1, 4))) for _ in range(60))
    )
    picks = pick(candidates, needs(), budget)
    assert abs(sum(chosen.objects for chosen in picks) - budget) <= 2
    assert picks == pick(candidates, needs(), 80)[: len(picks)]


def test_a_forecast_overrules_the_counts():
    forecast = needs(forecast_of(common=(0.1, 0.15), rare=(0.0, 0.0)))
    assert forecast.gain(np.array([[500], [1500]]))[:, 0] * 4 == pytest.approx([0.1, 0.15])
    assert picked(pool(["rare"], ["common"]), forecast, 100) == [1]
