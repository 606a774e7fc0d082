"""The time and memory of a whole command. Unix only."""

import subprocess
import sys
import time

from jsrdn.errors import UserError

RSS_UNIT = 1 if sys.platform == "darwin" else 1024

# Linux counts a parent's peak as its child's, so a bare Python stands between the two.
_STARTER = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def measure_command(arguments: list[str]) -> tuple[float, int]:
    """The seconds and the peak bytes of `jsrdn` with these arguments."""
    start = time.perf_counter()
    command = [sys.executable, "-c", _STARTER, sys.executable, "-m", "jsrdn", *arguments]
    result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if result.returncode:
        raise UserError(f"jsrdn {arguments[0]} failed.")
    return time.perf_counter() - start, int(result.stdout) * RSS_UNIT
