"""Super-resolution networks, one a file."""

from jsrdn.models.sr.base import SRNetwork
from jsrdn.models.sr.bicubic import Bicubic
from jsrdn.models.sr.edge_enhanced import EdgeEnhanced
from jsrdn.models.sr.rrdbnet import RRDBNet

__all__ = ["Bicubic", "EdgeEnhanced", "RRDBNet", "SRNetwork"]
