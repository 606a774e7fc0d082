#!/usr/bin/env python
"""The same as `jsrdn train`."""

import sys

from jsrdn.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
