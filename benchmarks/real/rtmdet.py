"""An MMEngine config: a Rotated RTMDet that trains on real images in minutes, on one core."""

_base_ = "./detector.py"

WIDTH = 64

model = dict(
    _delete_=True,
    type="mmdet.RTMDet",
    data_preprocessor=_base_.model.data_preprocessor,
    backbone=dict(type="QuickResNet18", frozen_stages=3),
    neck=dict(type="mmdet.FPN", in_channels=[128, 256], out_channels=WIDTH, num_outs=3),
    bbox_head=dict(
        type="RotatedRTMDetSepBNHead",
        num_classes=1,
        in_channels=WIDTH,
        feat_channels=WIDTH,
        stacked_convs=2,
        share_conv=True,
        pred_kernel_size=1,
        exp_on_reg=True,
        with_objectness=False,
        scale_angle=False,
        norm_cfg=dict(type="GN", num_groups=8),  # Batches of two are too small for BN.
        act_cfg=dict(type="SiLU"),
        anchor_generator=dict(type="mmdet.MlvlPointGenerator", offset=0, strides=[8, 16, 32]),
        bbox_coder=dict(type="DistanceAnglePointCoder", angle_version="le90"),
        loss_cls=dict(type="mmdet.QualityFocalLoss", use_sigmoid=True, beta=2.0),
        # The stock rotated IoU loss runs only on a GPU.
        loss_bbox=dict(type="GDLoss", loss_type="kld", tau=1.0, sqrt=False, loss_weight=2.0),
    ),
    train_cfg=dict(
        assigner=dict(
            type="mmdet.DynamicSoftLabelAssigner", iou_calculator=dict(type="RBboxOverlaps2D")
        ),
        allowed_border=-1,
        pos_weight=-1,
    ),
    test_cfg=dict(
        nms_pre=200,
        min_bbox_size=0,
        score_thr=0.05,
        nms=dict(type="nms_rotated", iou_threshold=0.1),
        max_per_img=200,
    ),
)

optim_wrapper = dict(optimizer=dict(lr=3e-3))
train_dataloader = dict(batch_size=2)
train_cfg = dict(max_iters=2000)
randomness = dict(seed=0)
