"""MAR20 (Yu et al.), read from its own oriented XML."""

_base_ = "oriented_rcnn_r50.py"

classes = tuple(f"A{number}" for number in range(1, 21))
model = dict(roi_head=dict(bbox_head=dict(num_classes=len(classes))))

files = dict(
    ann_file="Annotations/Oriented Bounding Boxes/", data_prefix=dict(img_path="JPEGImages/")
)
dataset = dict(type="A2E2Dataset", data_root="data/mar20/", metainfo=dict(classes=classes))
train_dataloader = dict(dataset=dict(**dataset, **files, image_list="ImageSets/Main/train.txt"))
val_dataloader = dict(dataset=dict(**dataset, **files, image_list="ImageSets/Main/test.txt"))
test_dataloader = val_dataloader
