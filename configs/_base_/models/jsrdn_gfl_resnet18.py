# A light one-stage detector: GFL on the first three stages of ResNet-18.
_base_ = "edge_enhanced_esrgan.py"

model = dict(
    detector=dict(
        type="mmdet.GFL",
        backbone=dict(
            type="jsrdn.TimmBackbone", network="resnet18.a1_in1k", pretrained=True, out_indices=(2, 3)
        ),
        neck=dict(type="FPN", in_channels=[128, 256], out_channels=64, num_outs=2),
        bbox_head=dict(
            type="GFLHead",
            num_classes=1,  # replaced by the number in the data
            in_channels=64,
            feat_channels=64,
            stacked_convs=2,
            # Group norm would make a box depend on the whole tile, and batch norm would mix the levels.
            norm_cfg=None,
            anchor_generator=dict(type="AnchorGenerator", strides=[8, 16], scales=[3], ratios=[1.0]),
            reg_max=8,
            loss_cls=dict(type="QualityFocalLoss", use_sigmoid=True, beta=2.0),
            loss_bbox=dict(type="GIoULoss", loss_weight=2.0),
            loss_dfl=dict(type="DistributionFocalLoss", loss_weight=0.25),
        ),
        train_cfg=dict(
            assigner=dict(type="ATSSAssigner", topk=9, ignore_iof_thr=0.5), allowed_border=-1, pos_weight=-1
        ),
        # The counts are lifted at test time: the number of boxes has no cap.
        test_cfg=dict(
            score_thr=0.05, nms=dict(type="nms", iou_threshold=0.5), nms_pre=1000, max_per_img=1000
        ),
    )
)
