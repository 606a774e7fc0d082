"""Networks and losses. Importing this package registers all of them."""

from jsrdn.models import detection, discriminators, losses, sr

__all__ = ["detection", "discriminators", "losses", "sr"]
