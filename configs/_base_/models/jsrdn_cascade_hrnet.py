# The paper's HR-MSRN: HRNet-W18, HRFPN, an RPN and three cascaded box heads.
_base_ = "edge_enhanced_esrgan.py"

# Each stage has the IoU that makes a proposal positive, and the spread of its box corrections.
_stages = [
    (0.5, (0.1, 0.1, 0.2, 0.2)),
    (0.6, (0.05, 0.05, 0.1, 0.1)),
    (0.7, (0.033, 0.033, 0.067, 0.067)),
]

model = dict(
    detector=dict(
        type="mmdet.CascadeRCNN",
        backbone=dict(
            type="jsrdn.TimmBackbone",
            network="hrnet_w18.ms_aug_in1k",
            pretrained=True,
            out_indices=(1, 2, 3, 4),
            freeze_norm=True,
            options=dict(feature_location=""),  # the four branches, without the classifier's widening
        ),
        neck=dict(type="HRFPN", in_channels=[18, 36, 72, 144], out_channels=256, num_outs=2),
        rpn_head=dict(
            type="RPNHead",
            in_channels=256,
            feat_channels=256,
            # Anchors of 16, 24, 32 and 48 px.
            anchor_generator=dict(type="AnchorGenerator", strides=[4, 8], scales=[4, 6], ratios=[0.5, 1, 2]),
            loss_cls=dict(type="CrossEntropyLoss", use_sigmoid=True),
            loss_bbox=dict(type="SmoothL1Loss", beta=1 / 9),
        ),
        roi_head=dict(
            type="CascadeRoIHead",
            num_stages=len(_stages),
            stage_loss_weights=[1, 0.5, 0.25],
            bbox_roi_extractor=dict(
                type="SingleRoIExtractor",
                roi_layer=dict(type="RoIAlign", output_size=7, sampling_ratio=0),
                out_channels=256,
                featmap_strides=[4, 8],
            ),
            bbox_head=[
                dict(
                    type="Shared2FCBBoxHead",
                    in_channels=256,
                    fc_out_channels=1024,
                    roi_feat_size=7,
                    num_classes=1,  # replaced by the number in the data
                    reg_class_agnostic=True,
                    bbox_coder=dict(type="DeltaXYWHBBoxCoder", target_stds=spread),
                    loss_cls=dict(type="CrossEntropyLoss"),
                    loss_bbox=dict(type="SmoothL1Loss", beta=1.0),
                )
                for _, spread in _stages
            ],
        ),
        train_cfg=dict(
            rpn=dict(
                assigner=dict(
                    type="MaxIoUAssigner",
                    pos_iou_thr=0.7,
                    neg_iou_thr=0.3,
                    min_pos_iou=0.3,
                    ignore_iof_thr=0.5,
                ),
                sampler=dict(type="RandomSampler", num=256, pos_fraction=0.5, add_gt_as_proposals=False),
                allowed_border=-1,
                pos_weight=-1,
            ),
            rpn_proposal=dict(
                nms_pre=1000, max_per_img=500, nms=dict(type="nms", iou_threshold=0.7), min_bbox_size=0
            ),
            rcnn=[
                dict(
                    assigner=dict(
                        type="MaxIoUAssigner",
                        pos_iou_thr=iou,
                        neg_iou_thr=iou,
                        match_low_quality=False,
                        ignore_iof_thr=0.5,
                    ),
                    sampler=dict(type="RandomSampler", num=256, pos_fraction=0.25, add_gt_as_proposals=True),
                    pos_weight=-1,
                )
                for iou, _ in _stages
            ],
        ),
        # The counts are lower limits: they grow with the image, and the number of boxes has no cap.
        test_cfg=dict(
            rpn=dict(nms_pre=1000, max_per_img=300, nms=dict(type="nms", iou_threshold=0.7), min_bbox_size=0),
            rcnn=dict(score_thr=0.02, nms=dict(type="nms", iou_threshold=0.5), max_per_img=-1),
        ),
    )
)
