#!/usr/bin/env python
"""The same as `jsrdn test`."""

import sys

from jsrdn.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
