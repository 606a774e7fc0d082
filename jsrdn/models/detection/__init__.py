"""MMDetection's detectors, and what it takes to put one behind an SR network."""

from jsrdn.compat import supply_mmcv_ops

supply_mmcv_ops()

from jsrdn.models.detection.backbone import TimmBackbone  # noqa: E402
from jsrdn.models.detection.bridge import DetectorBridge  # noqa: E402

__all__ = ["DetectorBridge", "TimmBackbone"]
