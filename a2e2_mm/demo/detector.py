"""An MMEngine config: the stock Oriented R-CNN, shrunk to train on drawn airfields in a minute."""

_base_ = "mmrotate::oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py"

classes = ("Heron", "Egret", "Swift", "Martin", "Condor", "Kiwi", "Gull", "Tern")

model = dict(
    backbone=dict(
        depth=18,
        base_channels=16,
        num_stages=2,
        strides=(2, 2),
        dilations=(1, 1),
        out_indices=(0, 1),
        frozen_stages=-1,
        norm_eval=False,
        init_cfg=None,
    ),
    neck=dict(in_channels=[16, 32], out_channels=24, num_outs=2),
    rpn_head=dict(
        in_channels=24,
        feat_channels=24,
        anchor_generator=dict(scales=[4], ratios=[1.0], strides=[8, 16]),
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(
            roi_layer=dict(out_size=5, sample_num=1), out_channels=24, featmap_strides=[8]
        ),
        bbox_head=dict(
            in_channels=24, roi_feat_size=5, fc_out_channels=128, num_classes=len(classes)
        ),
    ),
    train_cfg=dict(
        rpn=dict(assigner=dict(pos_iou_thr=0.55), sampler=dict(num=128)),
        rpn_proposal=dict(nms_pre=120, max_per_img=64),
        rcnn=dict(sampler=dict(num=64, pos_fraction=0.6)),
    ),
    test_cfg=dict(rpn=dict(nms_pre=150, max_per_img=80)),
)

optim_wrapper = dict(
    _delete_=True,
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=4e-3, weight_decay=0.05, foreach=True),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=30),
    dict(type="CosineAnnealingLR", convert_to_iter_based=True),
]
train_cfg = dict(max_epochs=32, val_interval=32)
default_hooks = dict(checkpoint=dict(interval=32, save_optimizer=False))
randomness = dict(seed=0)

load_image = dict(type="mmdet.LoadImageFromFile")
load_boxes = [
    dict(type="mmdet.LoadAnnotations", with_bbox=True, box_type="qbox"),
    dict(type="ConvertBoxType", box_type_mapping=dict(gt_bboxes="rbox")),
]
flip = dict(type="mmdet.RandomFlip", prob=0.75, direction=["horizontal", "vertical", "diagonal"])
keep_size = dict(type="mmdet.Resize", scale_factor=1.0, keep_ratio=True)
meta_keys = ("img_id", "img_path", "ori_shape", "img_shape")
pack = dict(type="mmdet.PackDetInputs", meta_keys=meta_keys)
pack_with_scale = dict(type="mmdet.PackDetInputs", meta_keys=(*meta_keys, "scale_factor"))

loader = dict(batch_size=4, num_workers=0, persistent_workers=False)
dataset = dict(data_root="work_dirs/demo/data", metainfo=dict(classes=classes))
train_dataloader = dict(
    **loader,
    dataset=dict(
        **dataset,
        ann_file="train/annfiles/",
        data_prefix=dict(img_path="train/images/"),
        pipeline=[load_image, *load_boxes, flip, pack],
    ),
)
val_dataloader = dict(
    **loader,
    dataset=dict(
        **dataset,
        ann_file="val/annfiles/",
        data_prefix=dict(img_path="val/images/"),
        pipeline=[load_image, keep_size, *load_boxes, pack_with_scale],
    ),
)
test_dataloader = val_dataloader
