"""From a folder of labelled images to aligned LR/HR samples."""
