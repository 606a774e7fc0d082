"""The files that `jsrdn predict` writes."""
