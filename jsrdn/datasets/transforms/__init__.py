"""Changes to images and their boxes: augmentation, resampling and alignment."""
