"""A trained model over whole scenes, and its export."""
