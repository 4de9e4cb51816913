"""An MMEngine config: an Oriented R-CNN that trains on real images in minutes, on one core."""

_base_ = "mmrotate::oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py"

custom_imports = dict(imports=["benchmarks.real.backbone"])
WIDTH = 48

model = dict(
    backbone=dict(_delete_=True, type="QuickResNet18"),
    neck=dict(in_channels=[128, 256], out_channels=WIDTH, num_outs=3),
    rpn_head=dict(
        in_channels=WIDTH,
        feat_channels=WIDTH,
        anchor_generator=dict(scales=[3.5], strides=[8, 16, 32]),
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(
            roi_layer=dict(out_size=5, sample_num=1),
            out_channels=WIDTH,
            featmap_strides=[8, 16],
            finest_scale=24,
        ),
        bbox_head=dict(
            in_channels=WIDTH,
            roi_feat_size=5,
            fc_out_channels=256,
            loss_bbox=dict(loss_weight=0.4),
        ),
    ),
    train_cfg=dict(
        rpn=dict(assigner=dict(pos_iou_thr=0.6), sampler=dict(num=128)),
        rpn_proposal=dict(nms_pre=150, max_per_img=150),
        rcnn=dict(sampler=dict(num=96, pos_fraction=0.4)),
    ),
    test_cfg=dict(rpn=dict(nms_pre=200, max_per_img=200)),
)

optim_wrapper = dict(
    _delete_=True,
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=7e-4, weight_decay=0.05, fused=True),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=40),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
train_cfg = dict(_delete_=True, type="IterBasedTrainLoop", max_iters=1000, val_interval=10**9)
log_processor = dict(by_epoch=False)
default_hooks = dict(
    checkpoint=dict(by_epoch=False, interval=10**9, save_optimizer=False),
    logger=dict(log_metric_by_epoch=False),
)

read = dict(type="mmdet.LoadImageFromFile")
boxes = [
    dict(type="mmdet.LoadAnnotations", with_bbox=True, box_type="qbox"),
    dict(type="ConvertBoxType", box_type_mapping=dict(gt_bboxes="rbox")),
]
mirror = dict(type="mmdet.RandomFlip", prob=0.5)
own_size = dict(type="mmdet.Resize", scale_factor=1.0, keep_ratio=True)
keys = ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor")

in_process = dict(num_workers=0, persistent_workers=False)
train_dataloader = dict(
    **in_process,
    sampler=dict(type="InfiniteSampler"),
    dataset=dict(
        img_suffix="jpg", pipeline=[read, *boxes, mirror, dict(type="mmdet.PackDetInputs")]
    ),
)
val_dataloader = dict(
    **in_process,
    batch_size=1,
    dataset=dict(
        img_suffix="jpg",
        pipeline=[read, own_size, *boxes, dict(type="mmdet.PackDetInputs", meta_keys=keys)],
    ),
)
test_dataloader = val_dataloader
