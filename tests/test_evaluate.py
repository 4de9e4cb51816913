import json
import os
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

from a2e2_mm.cli import main
from a2e2_mm.commands.evaluate import evaluate_detections
from a2e2_mm.commands.report import rediagnose
from a2e2_mm.commands.saved_evidence import read_evidence
from a2e2_mm.errors import A2E2Error
from a2e2_mm.measure.average_precision import class_ap, mean_ap
from a2e2_mm.measure.boxes import from_corners, to_corners
from a2e2_mm.measure.matching import match_boxes
from benchmarks.boxes import as_upstream, random_scenes, write_dota

CLASSES = ["ship", "small vehicle", "plane"]  # The model's order is not the alphabet's.
IMAGES, SIZE = [f"P{image:04}" for image in range(12)], (1200, 1100)
FOUND, TRUTH = random_scenes(len(IMAGES), 8, 16, len(CLASSES))
MATCHING = match_boxes(FOUND, TRUTH, 3)
FOUND.score[MATCHING.hit >= 0] = 1 - (1 - FOUND.score[MATCHING.hit >= 0]) / 20
ROWS = list(zip(*(column.tolist() for column in vars(FOUND).values())))


@pytest.fixture
def folder(tmp_path):
    write_dota(FOUND, TRUTH, [name.replace(" ", "-") for name in CLASSES], tmp_path)
    return tmp_path


def assert_read(labels, results, rule="11-point", upright=False, **options):
    evidence = read_evidence(labels, results, **options)
    boxes = [FOUND, TRUTH]
    if upright:
        boxes = [type(b)(**{**vars(b), "box": upright_boxes(b)}) for b in boxes]
    assert evidence.run.ap_rule == rule and len(evidence.detections.score) == len(ROWS)
    assert mean_ap(evidence) == pytest.approx(class_ap(match_boxes(*boxes, 3, 0.5, rule)).mean())
    return evidence


def upright_boxes(boxes):
    return from_corners(to_corners(boxes.box), 4)


def refusal(labels, results, **options):
    with pytest.raises(A2E2Error) as error:
        read_evidence(labels, results, **options)
    return str(error.value)


def dump(content, path, protocol=2):
    as_json = path.suffix == ".json"
    path.write_bytes(json.dumps(content).encode() if as_json else pickle.dumps(content, protocol))
    return path


def samples(with_truth=True):
    return [
        dict(
            img_path=f"/data/images/{name}.png",
            pred_instances=dict(
                bboxes=FOUND.box[FOUND.image == image],
                labels=FOUND.label[FOUND.image == image],
                scores=FOUND.score[FOUND.image == image],
            ),
            **dict(gt_instances=dict(labels=TRUTH.label[TRUTH.image == image]))
            if with_truth
            else {},
        )
        for image, name in reversed(list(enumerate(IMAGES)))
    ]


def coco_labels(path):
    objects = zip(TRUTH.image.tolist(), TRUTH.label.tolist(), to_corners(TRUTH.box).tolist())
    content = dict(
        images=[dict(id=100 + n, file_name=f"{name}.png") for n, name in enumerate(IMAGES)],
        categories=[dict(id=10 * (n + 1), name=name) for n, name in enumerate(CLASSES)],
        annotations=[
            dict(image_id=100 + i, category_id=10 * (c + 1), segmentation=[np.ravel(box).tolist()])
            for i, c, box in objects
        ],
    )
    return dump(content, path)


def write_yolo(boxes, folder, scores=None):
    folder.mkdir(parents=True)
    columns = [boxes.label, (to_corners(boxes.box) / SIZE).reshape(-1, 8)]
    table = np.column_stack(columns if scores is None else [*columns, scores])
    for image, name in enumerate(IMAGES):
        np.savetxt(folder / f"{name}.txt", table[boxes.image == image], "%.8g")
    return folder


@pytest.fixture
def yolo(tmp_path):
    (tmp_path / "images/val").mkdir(parents=True)
    for name in IMAGES:
        Image.new("1", SIZE).save(tmp_path / f"images/val/{name}.png")
    (tmp_path / "data.yaml").write_text(f"names: {CLASSES}", encoding="utf-8")
    return write_yolo(TRUTH, tmp_path / "labels/val")


def test_task_files_and_their_zip(folder):
    assert assert_read(folder / "labels", folder / "Task1").detections.box.shape[1] == 5
    shutil.make_archive(folder / "submission", "zip", folder, "Task1")
    assert_read(folder / "labels", folder / "submission.zip")


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "image score x1 y1 x2 y2 x3 y3 x4 y4\n" + text.replace(" ", "\t"),
        lambda text: text.replace(" ", ";").replace(".", ","),
        lambda text: text.replace(" ", ", "),
    ],
)
def test_task_files_as_people_save_them(folder, retype):
    for file in (folder / "Task1").iterdir():
        file.write_bytes(retype(file.read_text("utf-8")).encode())
    assert_read(folder / "labels", folder / "Task1")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("P0001 0.5 1 2 3 4 5 6 7", r"Task1_ship.txt, line \d+: the line has 9 fields"),
        ("P0001 0.5 1 2 3 4 5 6 7 nan", r"line \d+: 'nan' is not a finite number"),
        ("P0001 50 1 2 3 4 5 6 7 8", "on image P0001 has a score that is not between 0 and 1"),
        ("Q7 0.5 1 2 3 4 5 6 7 8", "1 of the 13 images in .* have no labels, such as Q7"),
        ("P0001__1024__0___824 0.5 1 2 3 4 5 6 7 8", "is of patches.* labels are of whole scenes"),
    ],
)
def test_a_bad_line_is_named(folder, line, message):
    with (folder / "Task1/Task1_ship.txt").open("a", encoding="utf-8") as file:
        file.write(line)
    with pytest.raises(A2E2Error, match=message):
        read_evidence(folder / "labels", folder / "Task1")


def test_a_class_under_another_name_is_refused(folder):
    (folder / "Task1/Task1_ship.txt").rename(folder / "Task1/Task1_boat.txt")
    assert "'boat', which the labels lack" in refusal(folder / "labels", folder / "Task1")
    assert "one class only" in refusal(folder / "labels", folder / "Task1/Task1_plane.txt")


def test_images_that_were_not_run_do_not_count_as_missed(folder):
    for name in IMAGES:
        shutil.copy(folder / f"labels/{name}.txt", folder / f"labels/train-{name}.txt")
    assert "no detection on 12 of the 24" in refusal(folder / "labels", folder / "Task1")
    (folder / "val.txt").write_text("\n".join(IMAGES), encoding="utf-8")
    assert_read(folder / "labels", folder / "Task1", image_list=folder / "val.txt")
    assert_read(folder / "labels", dump(samples(), folder / "out.pkl"))


def test_free_quadrilaterals_stay_so(folder):
    results = [
        dict(image_id=IMAGES[image], category_id=0, score=0.5, bbox=[0, 0, 9, 0, 7, 5, 2, 5])
        for image in range(12)
    ]
    evidence = read_evidence(folder / "labels", dump(results, folder / "r.json"), classes=CLASSES)
    assert evidence.detections.box.shape[1] == evidence.truth.box.shape[1] == 8


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_pickle_names_its_classes_by_its_ground_truth(folder, protocol):
    evidence = assert_read(folder / "labels", dump(samples(), folder / "out.pkl", protocol))
    assert evidence.annotations.classes == ("ship", "small-vehicle", "plane")


def test_a_class_with_no_evaluated_object_is_named_by_the_training_labels(folder):
    content = samples()
    content[0]["pred_instances"]["labels"][0] = 3
    files = folder / "labels", dump(content, folder / "out.pkl")
    assert read_evidence(*files).annotations.classes[3:] == ("class-3",)
    (folder / "T1.txt").write_text("0 0 9 0 9 9 0 9 crane 0", encoding="utf-8")
    assert read_evidence(*files, folder / "T1.txt").annotations.classes[3:] == ("crane",)


def test_bare_class_numbers_need_their_names(folder):
    results = dump(samples(with_truth=False), folder / "out.pkl")
    assert refusal(folder / "labels", results).endswith("check it: ship small-vehicle plane")
    assert_read(folder / "labels", results, classes=CLASSES)


def test_classes_in_the_wrong_order_are_refused(folder):
    content = samples(with_truth=False)
    for sample, image in zip(content, reversed(range(12))):
        own = TRUTH.image == image
        found = dict(bboxes=TRUTH.box[own], labels=TRUTH.label[own], scores=np.ones(8))
        sample["pred_instances"] = found
    results = dump(content, folder / "out.pkl")
    assert "the model's order" in refusal(folder / "labels", results, classes=sorted(CLASSES))


def test_a_pickle_of_mmrotate_0_needs_the_order_of_its_images(folder):
    labels, order = folder / "labels", folder / "order.txt"
    results = dump(as_upstream(FOUND, TRUTH, 3)[0], folder / "out.pkl")
    assert "--image-list" in refusal(labels, results, classes=CLASSES)
    for names, message in (
        (IMAGES[::-1], "do not seem to be in the order"),
        (IMAGES[1:], "11 are"),
    ):
        order.write_text("\n".join(names), encoding="utf-8")
        assert message in refusal(labels, results, classes=CLASSES, image_list=order)
    order.write_text("".join(f"{name}.txt\n" for name in IMAGES), encoding="utf-8")
    assert_read(labels, results, classes=CLASSES, image_list=order)
    assert_read(coco_labels(folder / "val.json"), results)


def test_a_pickle_runs_no_code(folder):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(folder / "made"),)

    content = samples()
    content[0]["extra"] = MakesFolder()
    assert_read(folder / "labels", dump(content, folder / "out.pkl"))
    assert "not the list" in refusal(folder / "labels", dump([MakesFolder()], folder / "out.pkl"))
    assert not (folder / "made").exists()


def test_a_pickle_that_is_cut_short_is_refused(folder):
    whole = pickle.dumps(samples(), 2)
    for length in (0, 1, 50, len(whole) // 2, len(whole) - 1):
        (folder / "out.pkl").write_bytes(whole[:length])
        assert "is cut short" in refusal(folder / "labels", folder / "out.pkl")


def test_coco_results_go_by_the_ids_of_their_labels(tmp_path):
    corners = upright_boxes(FOUND).tolist()
    results = [
        dict(image_id=100 + i, category_id=10 * (c + 1), score=s, bbox=[x, y, u - x, v - y])
        for (i, c, _, s, _), (x, y, u, v) in zip(ROWS, corners)
    ]
    files = coco_labels(tmp_path / "val.json"), dump(results, tmp_path / "results.json")
    assert_read(*files, rule="coco", upright=True)
    assert "they come first" in refusal(*files[::-1])
    results[0]["bbox"][0] = float("nan")
    assert "image 100 has a coordinate that is NaN" in refusal(files[0], dump(results, files[1]))
    del results[3]["score"]
    assert "`score` - at `$[3]`" in refusal(files[0], dump(results, files[1]))


@pytest.mark.parametrize("first", [0, 1])
def test_ultralytics_json_counts_classes_from_0_or_1(yolo, tmp_path, first):
    results = [
        dict(image_id=IMAGES[image], category_id=label + first, score=score, rbox=box)
        for image, label, box, score, _ in ROWS
    ]
    path = dump(results, tmp_path / "predictions.json")
    assert_read(yolo, path, "coco")
    assert_read(yolo, path, "coco", classes=[*CLASSES, "never seen"])


def test_ultralytics_reads_a_name_of_digits_as_a_number(folder):
    for file in list((folder / "labels").iterdir()):
        file.rename(file.with_name(file.name[1:]))
    results = [dict(image_id=i, category_id=c, score=s, rbox=box) for i, c, box, s, _ in ROWS]
    assert_read(folder / "labels", dump(results, folder / "p.json"), "coco", classes=CLASSES)


def test_ultralytics_text_files(yolo, tmp_path):
    assert_read(yolo, write_yolo(FOUND, tmp_path / "run/labels", FOUND.score).parent, "coco")
    assert "save_conf=True" in refusal(yolo, write_yolo(FOUND, tmp_path / "no-scores"))


def test_ultralytics_text_files_need_the_images(folder):
    results = write_yolo(FOUND, folder / "run", FOUND.score)
    assert "Pass --images" in refusal(folder / "labels", results, classes=CLASSES)


def test_the_command_writes_a_run_that_report_reads(folder):
    labels, run = folder / "labels", folder / "run"
    arguments = "evaluate", labels, folder / "Task1", "--train-labels", labels, "--work-dir", run
    main(list(map(str, arguments)))
    document = json.loads((run / "diagnosis.json").read_text("utf-8"))
    assert sum(row["train_count"] for row in document["classes"]) == len(TRUTH.label)
    assert document["losses"][0]["map_gain"] > 0
    assert "takes the checkpoint" in (run / "report.html").read_text("utf-8")
    again = rediagnose(run, folder / "again", score_threshold=0.8)
    assert [loss.map_gain for loss in again.losses] == [r["map_gain"] for r in document["losses"]]


def test_options_that_cannot_apply_are_refused(folder):
    for option in (dict(ap_rule="voc"), dict(num_samples=4)):
        with pytest.raises(A2E2Error, match=next(iter(option))):
            evaluate_detections(folder / "labels", folder / "Task1", **option)
