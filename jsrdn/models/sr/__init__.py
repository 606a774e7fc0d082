"""Super-resolution networks, one a file."""

from jsrdn.models.sr.base import Generator, SRNetwork, SROutput
from jsrdn.models.sr.bicubic import Bicubic
from jsrdn.models.sr.drdan import DRDAN
from jsrdn.models.sr.edge_enhanced import EdgeEnhanced
from jsrdn.models.sr.edsr import EDSR
from jsrdn.models.sr.esrgan import ESRGAN
from jsrdn.models.sr.lgcnet import LGCNet
from jsrdn.models.sr.multi_scale import MultiScaleResNet
from jsrdn.models.sr.plain import PlainNet
from jsrdn.models.sr.rrdbnet import RRDBNet
from jsrdn.models.sr.srcnn import SRCNN
from jsrdn.models.sr.srresnet import SRResNet
from jsrdn.models.sr.unenlarged import Unenlarged
from jsrdn.models.sr.vdsr import VDSR

__all__ = [
    "DRDAN",
    "EDSR",
    "ESRGAN",
    "SRCNN",
    "VDSR",
    "Bicubic",
    "EdgeEnhanced",
    "Generator",
    "LGCNet",
    "MultiScaleResNet",
    "PlainNet",
    "RRDBNet",
    "SRNetwork",
    "SROutput",
    "SRResNet",
    "Unenlarged",
]
