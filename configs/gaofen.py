"""The paper's detector on the Gaofen aircraft (Sun et al.), taken to have FAIR1M's XML layout."""

_base_ = "oriented_rcnn_r50.py"

classes = (
    "Boeing737", "Boeing747", "Boeing777", "Boeing787", "A220", "A321", "A330", "A350", "ARJ21",
    "other",
)  # fmt: skip
model = dict(roi_head=dict(bbox_head=dict(num_classes=len(classes))))

# The set mixes two GSDs. For size verdicts, add gsd="data/gaofen/gsd.csv", a row for each image.
custom_hooks = [dict(type="A2E2Hook", reference_classes=("A321", "A350"), axes="body-wing")]

dataset = dict(type="A2E2Dataset", data_root="data/gaofen/", metainfo=dict(classes=classes))
train_dataloader = dict(
    dataset=dict(**dataset, ann_file="train/label_xml/", data_prefix=dict(img_path="train/images/"))
)
val_dataloader = dict(
    dataset=dict(**dataset, ann_file="val/label_xml/", data_prefix=dict(img_path="val/images/"))
)
test_dataloader = val_dataloader
