"""DOTA (Xia et al.), cut into patches by MMRotate's splitter with train and val kept apart."""

_base_ = "oriented_rcnn_r50.py"

# The splitter drops each scene's GSD, so it comes from the unsplit labels under this folder.
custom_hooks = [dict(type="A2E2Hook", gsd="data/DOTA")]

# The stock config validates on its training images, which hides confusion.
train_dataloader = dict(
    dataset=dict(ann_file="train/annfiles/", data_prefix=dict(img_path="train/images/"))
)
val_dataloader = dict(
    dataset=dict(ann_file="val/annfiles/", data_prefix=dict(img_path="val/images/"))
)
test_dataloader = val_dataloader
