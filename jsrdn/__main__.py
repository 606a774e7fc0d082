"""`python -m jsrdn`, which is the form that torchrun takes."""

import sys

from jsrdn.cli import main

if __name__ == "__main__":
    sys.exit(main())
