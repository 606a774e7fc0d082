"""Scores for boxes and for images."""
