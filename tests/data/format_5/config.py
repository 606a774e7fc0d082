# The model of the two files beside this one.
_base_ = "../format_1/config.py"
