"""Training and testing runs."""
