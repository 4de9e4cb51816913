"""MMRotate's stock Oriented R-CNN R50 with the hook. The data set configs inherit it."""

_base_ = "mmrotate::oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py"

custom_imports = dict(imports=["a2e2_mm"])
custom_hooks = [dict(type="A2E2Hook")]
