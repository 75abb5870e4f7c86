"""Torchvision's architectures, made of its own classes at a small size."""

from torch import nn
from torchvision import models, ops
from torchvision.models import detection, segmentation
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.video import resnet as video

WIDTH, CLASSES = 32, 3
IMAGE = {"min_size": 64, "max_size": 96}


def squeezenet():
    model = models.squeezenet1_1(num_classes=CLASSES)
    del model.features[7:]
    model.classifier[1] = nn.Conv2d(256, CLASSES, 1)
    return model


def shufflenet():
    return models.ShuffleNetV2([2, 1, 1], [8, 16, 24, 32, 32], CLASSES)


def mobilenet_v2():
    return models.MobileNetV2(CLASSES, 0.5, [[1, 16, 1, 1], [4, 32, 2, 2], [4, 48, 1, 2]])


def densenet():
    return models.DenseNet(8, (3, 2), 16, num_classes=CLASSES)


def r2plus1d():
    model = video.VideoResNet(
        video.BasicBlock, [video.Conv2Plus1D] * 4, [1] * 4, video.R2Plus1dStem
    )
    model.layer3 = model.layer4 = nn.Identity()
    model.fc = nn.Linear(128, CLASSES)
    return model


def trunk():
    widths = [(3, 8), (8, 16), (16, WIDTH)]
    model = nn.Sequential(*(ops.Conv2dNormActivation(*pair, stride=2) for pair in widths))
    model.out_channels = WIDTH
    return model


def fcn():
    head = segmentation.fcn.FCNHead(WIDTH, CLASSES)
    return segmentation.FCN(IntermediateLayerGetter(trunk(), {"2": "out"}), head)


def deeplab():
    head = segmentation.deeplabv3.DeepLabHead(WIDTH, CLASSES, (2, 12))
    return segmentation.DeepLabV3(IntermediateLayerGetter(trunk(), {"2": "out"}), head)


def lraspp():
    layers = IntermediateLayerGetter(trunk(), {"1": "low", "2": "high"})
    return segmentation.LRASPP(layers, 16, WIDTH, CLASSES, 16)


def pyramid():
    return BackboneWithFPN(trunk(), {"1": "0", "2": "1"}, [16, WIDTH], WIDTH)


def anchors(ratios=(0.5, 1, 2)):
    return AnchorGenerator(((8,), (16,), (32,)), (ratios,) * 3)


def region_pool(size):
    return ops.MultiScaleRoIAlign(["0", "1"], size, 2, canonical_scale=16, canonical_level=3)


def two_stages():
    return IMAGE | {
        "backbone": pyramid(),
        "rpn_anchor_generator": anchors(),
        "rpn_pre_nms_top_n_test": 20,
        "rpn_post_nms_top_n_test": 10,
        "box_roi_pool": region_pool(3),
        "box_head": detection.faster_rcnn.TwoMLPHead(9 * WIDTH, 16),
        "box_predictor": detection.faster_rcnn.FastRCNNPredictor(16, CLASSES),
        "box_detections_per_img": 5,
    }


def faster_rcnn():
    return detection.FasterRCNN(**two_stages())


def mask_rcnn():
    return detection.MaskRCNN(
        mask_roi_pool=region_pool(4),
        mask_head=detection.mask_rcnn.MaskRCNNHeads(WIDTH, [8], 1),
        mask_predictor=detection.mask_rcnn.MaskRCNNPredictor(8, 8, CLASSES),
        **two_stages(),
    )


def keypoint_rcnn():
    return detection.KeypointRCNN(
        keypoint_roi_pool=region_pool(4),
        keypoint_head=detection.keypoint_rcnn.KeypointRCNNHeads(WIDTH, [8]),
        keypoint_predictor=detection.keypoint_rcnn.KeypointRCNNPredictor(8, 4),
        **two_stages(),
    )


ONE_STAGE = {"topk_candidates": 10, "detections_per_img": 5}


def retinanet():
    return detection.RetinaNet(pyramid(), CLASSES, anchor_generator=anchors(), **IMAGE, **ONE_STAGE)


def fcos():
    head = detection.fcos.FCOSHead(WIDTH, 1, CLASSES, num_convs=1)
    return detection.FCOS(
        pyramid(), CLASSES, anchor_generator=anchors((1,)), head=head, **IMAGE, **ONE_STAGE
    )


def ssd():
    backbone = trunk()
    backbone.out_channels = [WIDTH]
    return detection.ssd.SSD(backbone, DefaultBoxGenerator([[2]]), (48, 48), CLASSES, **ONE_STAGE)
