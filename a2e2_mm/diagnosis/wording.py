"""The sentences of a verdict. In them, {0} and {1} are its classes and {all} is their list."""

from __future__ import annotations

from typing import NamedTuple


class Advice(NamedTuple):
    remedy: str
    command: str = ""  # DIR stands for the run's folder, and CONFIG and CHECKPOINT for its files.


SUMMARIES = {
    ("mislabelled", "pair"): "Some objects that are labelled {0} look like {1}.",
    ("unlabelled", "missing labels"): "Many objects of {all} have no label.",
    (
        "undertrained",
        "detector",
    ): "The detector fails on many objects, also on its training images.",
    ("undertrained", "lost class"): "The detector misses most {0} objects, and many in training.",
    ("undertrained", "pair"): "The detector confuses {0} and {1} on its training objects too.",
    ("collapsed", "lost class"): "{0} has too few training objects, and much of it is lost.",
    ("contested", "pair"): "{0} and {1} can be told apart, but the detector has not learned how.",
    ("affinity", "pair"): "{0} and {1} are alike in {shown_by}.",
    ("affinity", "sizes of a pair"): "{0} and {1} are alike in size.",
    ("heterogeneity", "mixed class"): (
        "{0} holds two groups that differ in {shown_by}, and its errors gather in one of them."
    ),
    ("heterogeneity", "sizes of a class"): "{0} holds two groups that differ in size.",
}
UNCLEAR = {
    "detector": "The detector gets most objects wrong, and the cause is not clear.",
    "lost class": "Most objects of {0} are lost, and the cause is not clear.",
    "mixed class": "{0} may hold two types.",
    "pair": "{0} and {1} are confused, and the cause is not clear.",
}
NOT_EVALUATED = "{0} has few training objects, and no evaluated object shows if it is learned."

REVIEW = "a2e2 report DIR --export cvat"
FORECAST = "a2e2 forecast CONFIG CHECKPOINT --work-dir DIR"
DIAGNOSE = "a2e2 diagnose CONFIG CHECKPOINT --work-dir DIR"
COMPARE = "a2e2 compare DIR NEW_RUN"
REMEDIES = {
    "mislabelled": Advice("review the labels that label_issues.csv lists for this pair", REVIEW),
    "unlabelled": Advice("review the missing labels that label_issues.csv lists", REVIEW),
    "undertrained": Advice(
        "train for longer, or at a higher resolution, before you add data", "a2e2 remedy DIR"
    ),
    "collapsed": Advice("add class data: label more objects of it", f"{FORECAST} --objects 500"),
    "contested": Advice(
        "add boundary data: label more objects of both, where the detector is unsure",
        f"{FORECAST} --objects 500",
    ),
    "affinity": Advice(
        "stop adding data: merge the two classes, or get images that show their difference"
    ),
    "heterogeneity": Advice(
        "look at the two groups, and re-label them as classes of their own", "a2e2 remedy DIR"
    ),
}

QUESTIONS = {
    "detector_works": "Does the detector get a fair share of all objects right?",
    "confused": "Are they confused more often than chance explains?",
    "wrong_labels": "Do wrong labels explain much of the confusion?",
    "missing_labels": "Do many objects have no label?",
    "told_apart": "Can held-out objects of the two be told apart?",
    "same_size": "Are the two of one size?",
    "fails_in_training": "Does the detector also fail on its own training objects?",
    "misses_often": "Does the detector miss many of the objects?",
    "misses_in_training": "Does it also take its own training objects for background?",
    "scarce": "Is there a class with far fewer training objects than the median class?",
    "enough": "Are there enough training objects to learn a difference from?",
    "plenty": "Are there plenty of training objects?",
    "lost": "Are most of its objects lost?",
    "missed": "Are most of its objects missed?",
    "sub_types": "Do its objects fall into two clear groups?",
    "errors_gather": "Do its errors gather in one of the groups?",
}
COVERED_ELSEWHERE = "Do these errors belong to another verdict?"

# For an inconclusive case, by the fact that keeps it open.
VALIDATE = Advice(
    "label more validation objects of these classes, in other scenes, and diagnose again", DIAGNOSE
)
ADD_A_LITTLE = Advice(
    "label some more training objects, train, and see if these errors fall",
    COMPARE,
)
WOULD_SETTLE = {
    "detector_works": Advice("train for longer, and diagnose again", DIAGNOSE),
    "wrong_labels": Advice("review the suspected labels of these classes first", REVIEW),
    "misses_in_training": Advice("train for twice as long, and see if fewer are missed", COMPARE),
    **dict.fromkeys(("same_size", "fails_in_training", "scarce", "enough", "plenty"), ADD_A_LITTLE),
}
TRAIN_FIRST = Advice("a risk only: train a detector and diagnose it, to see its errors", DIAGNOSE)
GIVE_TRAINING_LABELS = Advice(
    "give the training labels, or diagnose the checkpoint",
    "a2e2 evaluate LABELS RESULTS --train-labels PATH",
)
