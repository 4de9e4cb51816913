"""SIMD (Haroon, Shahzad and Fraz), with its labels as DOTA text."""

_base_ = "oriented_rcnn_r50.py"

classes = (
    "car", "truck", "van", "longvehicle", "bus", "airliner", "propeller", "trainer", "chartered",
    "fighter", "other", "stairtruck", "pushbacktruck", "helicopter", "boat",
)  # fmt: skip
model = dict(roi_head=dict(bbox_head=dict(num_classes=len(classes))))

dataset = dict(type="A2E2Dataset", data_root="data/simd/", metainfo=dict(classes=classes))
train_dataloader = dict(
    dataset=dict(**dataset, ann_file="train/annfiles/", data_prefix=dict(img_path="train/images/"))
)
val_dataloader = dict(
    dataset=dict(**dataset, ann_file="val/annfiles/", data_prefix=dict(img_path="val/images/"))
)
test_dataloader = val_dataloader
