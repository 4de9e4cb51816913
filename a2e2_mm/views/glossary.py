"""The meaning of each term and symbol. A page explains those that it uses, where they stand."""

from typing import NamedTuple


class LossKind(NamedTuple):
    name: str
    meaning: str
    phrase: str  # As it stands in a sentence.


LOSSES = {
    "class": LossKind(
        "Wrong class", "The box fits an object, but the class is wrong.", "wrong classes"
    ),
    "location": LossKind(
        "Wrong location", "The class is correct, but the box fits badly.", "badly placed boxes"
    ),
    "class-and-location": LossKind(
        "Wrong class and location",
        "The box fits an object badly, and the class is wrong too.",
        "boxes with a wrong class and place",
    ),
    "duplicate": LossKind(
        "Duplicates",
        "A detection with a higher score has found this object.",
        "duplicate detections",
    ),
    "background": LossKind(
        "Background",
        "A detection that overlaps no label. It may be a real, unlabelled object.",
        "false positives on background",
    ),
    "missed": LossKind(
        "Missed objects", "No detection found this labelled object.", "missed objects"
    ),
}
GLOSSES = {  # What stands beside the name of each source.
    "mislabelled": "wrong labels",
    "unlabelled": "objects with no label",
    "undertrained": "too little training",
    "collapsed": "too few training objects",
    "contested": "a boundary that is not yet learned",
    "affinity": "two classes that are alike",
    "heterogeneity": "several types under one label",
    "inconclusive": "the evidence does not settle it",
}
GLOSSARY = {
    "AP": "Average precision of one class: the area under its precision-recall curve, from 0 to 1.",
    "mAP": "Mean average precision: the mean of the classes' AP, from 0 to 1. Higher is better.",
    "IoU": "Intersection over union: the area that two boxes share, divided by the area that they "
    "cover together. It is 1 for equal boxes.",
    "precision": "The share of a class's detections that are correct.",
    "recall": "The share of a class's objects that are detected with the correct class.",
    "false positive": "A detection that is not correct.",
    "ground truth": "The boxes and classes in your label files.",
    "score threshold": "Detections with a lower score are left out of the confusion matrix.",
    "AUC": "Area under the ROC curve: how well a score separates two groups. It is 0.5 for a coin "
    "toss, and 1 where they are fully apart.",
    "held-out": "Not used in training.",
    "RoI": "Region of interest: a box that a two-stage detector proposes and then classifies.",
    "GSD": "Ground sample distance: the metres that one pixel covers.",
    "BC": "Bhattacharyya coefficient: how much the sizes of two classes overlap, from 0 (not at "
    "all) to 1 (the same sizes).",
    "CV": "Coefficient of variation: the standard deviation of a side's length, divided by its "
    "mean.",
    "excess CV": "How much more a class varies in size than label noise explains: its CV minus the "
    "noise floor.",
    "noise floor": "The CV of a class that holds one type only. It comes from how boxes are drawn.",
    "MI": "Mutual information: the part of the detector's uncertainty between two classes that "
    "comes from its weights. More data can reduce it.",
    "σ²_b": "The posterior variance of a class's bias in the classifier. It is high when training "
    "has seen little of the class.",
    "σ²_W": "The mean posterior variance of a class's weights in the classifier.",
    "posterior": "The range of classifier weights that fit the training data, found by the Laplace "
    "approximation.",
    "prior precision": "How strongly the posterior holds the weights near zero before any data.",
    "entropy": "A measure of uncertainty. Between two classes it goes from 0 (sure) to 0.69 nats "
    "(a coin toss).",
    "nats": "The unit of entropy and MI. A coin toss has 0.69 nats.",
    "aleatoric": "Aleatoric uncertainty comes from the image itself. More data does not reduce it.",
    "epistemic": "Epistemic uncertainty comes from too little training data. More data reduces it.",
    "retention": "A class's share of the predictions, divided by its share of the training "
    "objects. Near 0, the detector has stopped predicting it.",
    "tier": "How far a pair's MI can be trusted. It is valid when each of the two classes is "
    "sometimes the detector's first choice, and top2 or one-sided when one of them never is.",
    "affinity": "The two classes look the same to the detector, so more data will not help.",
    "heterogeneity": "One class holds several types of object, which need labels of their own.",
    "contested": "The two classes can be told apart, but the detector needs more examples of them.",
    "collapsed": "The class has so few training objects that the detector hardly predicts it.",
    "mislabelled": "The confusion between two classes comes from wrong labels.",
    "unlabelled": "Many real objects have no label, so correct detections count as errors.",
    "undertrained": "The detector also fails on its own training objects.",
    "inconclusive": "The evidence does not settle the cause.",
    "unstable": "A small change of the data or settings would change it, so it is often wrong.",
    "Spearman ρ": "A correlation of ranks, from −1 to 1. At 0 there is no relation.",
    "Pearson r": "A linear correlation, from −1 to 1. At 0 there is no relation.",
}
