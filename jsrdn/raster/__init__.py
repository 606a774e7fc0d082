"""Pixels in: reading images by window, and changing their resolution."""
