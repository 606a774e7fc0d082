"""Joint super-resolution and small-object detection for overhead imagery."""

import os

__version__ = "0.3.0"

# albumentations otherwise asks the network for a newer version when it is imported.
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
