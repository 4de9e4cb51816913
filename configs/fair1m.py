"""FAIR1M (Sun et al.), read from its own XML. Images are resized whole, not cut into patches."""

_base_ = "oriented_rcnn_r50.py"

classes = (
    "Boeing737", "Boeing747", "Boeing777", "Boeing787", "C919", "A220", "A321", "A330", "A350",
    "ARJ21", "other-airplane", "Passenger Ship", "Motorboat", "Fishing Boat", "Tugboat",
    "Engineering Ship", "Liquid Cargo Ship", "Dry Cargo Ship", "Warship", "other-ship",
    "Small Car", "Bus", "Cargo Truck", "Dump Truck", "Van", "Trailer", "Tractor", "Excavator",
    "Truck Tractor", "other-vehicle", "Basketball Court", "Tennis Court", "Football Field",
    "Baseball Field", "Intersection", "Roundabout", "Bridge",
)  # fmt: skip
model = dict(roi_head=dict(bbox_head=dict(num_classes=len(classes))))

dataset = dict(type="A2E2Dataset", data_root="data/fair1m/", metainfo=dict(classes=classes))
train_dataloader = dict(
    dataset=dict(**dataset, ann_file="train/labelXml/", data_prefix=dict(img_path="train/images/"))
)
val_dataloader = dict(
    dataset=dict(
        **dataset, ann_file="validation/labelXml/", data_prefix=dict(img_path="validation/images/")
    )
)
test_dataloader = val_dataloader
