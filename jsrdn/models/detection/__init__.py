"""MMDetection's detectors, and what it takes to put one behind an SR network."""

from jsrdn.models.detection.compat import import_mmdetection

import_mmdetection()

from jsrdn.models.detection.backbone import PlainBackbone, TimmBackbone  # noqa: E402
from jsrdn.models.detection.bridge import DetectorBridge  # noqa: E402
from jsrdn.models.detection.centre_head import CentreHead  # noqa: E402
from jsrdn.models.detection.neck import FinestLevel  # noqa: E402
from jsrdn.models.detection.oriented_head import OrientedHead  # noqa: E402

__all__ = ["CentreHead", "DetectorBridge", "FinestLevel", "OrientedHead", "PlainBackbone", "TimmBackbone"]
