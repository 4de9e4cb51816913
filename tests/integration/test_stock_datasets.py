"""Stock datasets give the objects that our readers give, and the scores of their own metrics."""

import json

import numpy as np
import pytest
from mmdet.models import FasterRCNN
from mmengine.registry import MODELS
from mmrotate.structures.bbox import rbox2hbox

from a2e2_mm import Evidence, diagnose_checkpoint
from a2e2_mm.labels.reading import read_labels
from a2e2_mm.plugin.data.datasets import annotations_of, build_dataset, distinct_items
from tests.integration.conftest import dumped

QUADS = [[10, 10, 50, 10, 50, 20, 10, 20], [70, 40, 100, 70, 90, 80, 60, 50]]
CORNERS = [
    f"{axis}_{corner}"
    for corner in ("left_top", "right_top", "right_bottom", "left_bottom")
    for axis in "xy"
]


def tags(**values):
    return "".join(f"<{tag}>{value}</{tag}>\n" for tag, value in values.items())


def dota(folder):
    (folder / "a.txt").write_text("".join(f"{' '.join(map(str, q))} ship 0\n" for q in QUADS))
    return "a.txt", dict(type="mmrotate.DOTADataset", ann_file=".")


def dior(folder):
    objects = (
        tags(object=tags(name="ship", robndbox=tags(**dict(zip(CORNERS, q))))) for q in QUADS
    )
    size = tags(size=tags(width=200, height=200))
    (folder / "a.xml").write_text(tags(annotation=size + "".join(objects)))
    return "a.xml", dict(type="mmrotate.DIORDataset", ann_file="list", ann_subdir=".")


def hrsc(folder):
    ship = dict(Class_ID=100000001, mbox_cy=50, mbox_w=40, mbox_h=10, header_x=0, header_y=0)
    objects = (tags(HRSC_Object=tags(mbox_cx=x, mbox_ang=x / 100, **ship)) for x in (30, 90))
    (folder / "a.xml").write_text(
        tags(HRSC_Image=tags(Img_SizeWidth=200, HRSC_Objects="".join(objects)))
    )
    where = dict(ann_subdir=".", data_prefix=dict(sub_data_root="."))
    return "a.xml", dict(type="mmrotate.HRSCDataset", ann_file="list", **where)


def coco_file(path, classes, images, objects):
    """Each object is the number of its image, the number of its class, a quad and its options."""
    annotations = []
    for number, (image, label, quad, options) in enumerate(objects, 1):
        low, high = (bound(np.reshape(quad, (4, 2)), axis=0) for bound in (np.min, np.max))
        shape = dict(bbox=[*low.tolist(), *(high - low).tolist()], segmentation=[quad], area=1)
        place = dict(id=number, image_id=image, category_id=label)
        annotations.append({"iscrowd": 0, **place, **shape, **options})
    content = dict(
        images=[dict(id=n, file_name=name, width=999, height=999) for n, name in enumerate(images)],
        categories=[dict(id=n, name=name) for n, name in enumerate(classes)],
        annotations=annotations,
    )
    path.write_text(json.dumps(content))


def coco(folder):
    left_out = (0, 0, [0, 0, 9, 0, 9, 9, 0, 9], dict(ignore=1))
    objects = [left_out, (0, 0, QUADS[0], {}), (0, 0, QUADS[1], dict(iscrowd=1))]
    coco_file(folder / "a.json", ["ship"], ["a.png"], objects)
    return "a.json", dict(type="mmdet.CocoDataset", ann_file="a.json", data_prefix=dict(img=""))


def stock_labels(dataset):
    built = build_dataset(dict(val_dataloader=dict(dataset=dataset)), "val")
    return annotations_of(dict(val=distinct_items(built)), boxes_from_masks=True)


@pytest.mark.parametrize("write", [dota, dior, hrsc, coco])
def test_objects_have_the_file_line_and_corners_that_our_readers_give(tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "list").write_text("a\n")
    name, dataset = write(tmp_path)
    dataset.update(data_root=".", metainfo=dict(classes=("ship",)), test_mode=True)
    stock, read = stock_labels(dataset), read_labels([tmp_path / name])
    assert stock.label_files.tolist() == [str(tmp_path / name)]
    assert stock.line.tolist() == read.line[-2:].tolist()
    assert stock.crowd.tolist() == [False, write is coco]
    sides = [np.linalg.norm(np.diff(a.corners[-2:], axis=1), axis=2) for a in (stock, read)]
    assert sides[0] == pytest.approx(sides[1], abs=1e-3)


def test_coco_classes_keep_their_names_when_metainfo_lists_them_in_another_order(tmp_path):
    coco_file(tmp_path / "a.json", ["ship", "car"], ["a.png"], [(0, 0, QUADS[0], {})])
    dataset = dict(type="mmdet.CocoDataset", ann_file=str(tmp_path / "a.json"), test_mode=True)
    dataset.update(data_prefix=dict(img=""), metainfo=dict(classes=("car", "ship")))
    labels = stock_labels(dataset)
    assert labels.classes[labels.label[0]] == "ship"


def mean_ap_and_metrics(demo, config, tmp_path):
    path = dumped(config, tmp_path / "c.py")
    diagnosis = diagnose_checkpoint(path, demo / "epoch_32.pth", tmp_path / "out", posterior=False)
    return np.nanmean([row.ap for row in diagnosis.classes]), diagnosis.metrics


def test_the_metrics_iou_threshold_is_ours(demo, config, tmp_path, no_figures):
    config.val_evaluator.update(iou_thrs=0.8, eval_mode="area")
    ours, metrics = mean_ap_and_metrics(demo, config, tmp_path)
    assert Evidence.load(tmp_path / "out").settings.iou_threshold == 0.8
    assert ours > 0 and ours == pytest.approx(metrics["dota/mAP"], abs=1e-4)


@MODELS.register_module(force=True)
class UprightRCNN(FasterRCNN):
    """Lets the demo's weights give the plain boxes that CocoMetric scores."""

    def predict(self, *arguments):
        samples = super().predict(*arguments)
        for found in (sample.pred_instances for sample in samples):
            found.bboxes = rbox2hbox(found.bboxes)
        return samples


def test_our_ap_is_cocos_with_crowd_regions(demo, data, config, tmp_path, no_figures):
    config.model.type = "UprightRCNN"
    labels = read_labels(
        [data / "val/annfiles"], classes=config.val_dataloader.dataset.metainfo.classes
    )
    quads = labels.corners.reshape(-1, 8).tolist()
    rows = zip(labels.image.tolist(), labels.label.tolist(), quads)
    objects = [(*row, {}) for row in rows if row[0] > 0]
    everywhere = [0, 0, 999, 0, 999, 999, 0, 999]
    objects += [(0, label, everywhere, dict(iscrowd=1)) for label in range(len(labels.classes))]
    images = [f"{data}/val/images/{name}.png" for name in labels.image_names]
    coco_file(tmp_path / "val.json", labels.classes, images, objects)
    load, resize, *_, pack = config.val_dataloader.dataset.pipeline
    config.val_dataloader.dataset = dict(
        type="mmdet.CocoDataset",
        ann_file=str(tmp_path / "val.json"),
        data_prefix=dict(img=""),
        metainfo=dict(classes=labels.classes),
        test_mode=True,
        pipeline=[load, resize, pack],
    )
    config.val_evaluator = dict(type="mmdet.CocoMetric", ann_file=str(tmp_path / "val.json"))
    ours, metrics = mean_ap_and_metrics(demo, config, tmp_path)
    assert ours > 0.3 and ours == pytest.approx(metrics["coco/bbox_mAP_50"], abs=1e-3)
