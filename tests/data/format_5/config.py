# The model of the two files beside this one. It stands alone, since they must outlive changes to configs/.
model = dict(
    sr=dict(
        type="EdgeEnhanced",
        generator=dict(type="RRDBNet", width=4, blocks=1, growth=2, upsampler="subpixel", bicubic_skip=True),
        widths=(4, 4, 4),
        blocks=1,
        growth=2,
    ),
    detector=dict(
        type="mmdet.GFL",
        backbone=dict(
            type="jsrdn.TimmBackbone",
            network="resnet18",
            pretrained=False,
            out_indices=(2,),
            options=dict(channels=(4, 4, 4, 4), stem_type="deep", stem_width=4),
        ),
        neck=dict(type="FPN", in_channels=[4], out_channels=4, num_outs=1),
        bbox_head=dict(
            type="GFLHead",
            num_classes=1,
            in_channels=4,
            feat_channels=4,
            stacked_convs=1,
            norm_cfg=None,
            anchor_generator=dict(type="AnchorGenerator", strides=[8], scales=[3], ratios=[1.0]),
            reg_max=4,
            loss_cls=dict(type="QualityFocalLoss", use_sigmoid=True),
            loss_bbox=dict(type="GIoULoss"),
        ),
        train_cfg=dict(assigner=dict(type="ATSSAssigner", topk=9), allowed_border=-1, pos_weight=-1),
        test_cfg=dict(score_thr=0.001, nms=dict(type="nms", iou_threshold=0.5), nms_pre=100, max_per_img=100),
    ),
    discriminator=dict(type="VGGDiscriminator", widths=(2, 2, 2, 2, 2)),
    losses=dict(
        content=dict(type="L1Loss", on="image", weight=20), adversarial=dict(type="RelativisticLoss")
    ),
)
data = dict(root="scenes", crop=16, batch_size=4)
schedule = dict(warmup_iters=20, joint_iters=40, val_interval=100, checkpoint_interval=100)
optimizers = dict(
    sr=dict(type="Adam", lr=0.01),
    detector=dict(type="SGD", lr=0.05, momentum=0.9),
    discriminator=dict(type="Adam"),
)
runtime = dict(device="cpu", precision="fp32")
