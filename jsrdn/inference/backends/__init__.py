"""What runs the networks for the pipeline."""
