"""`python -m photonflow` runs the command that belongs to this package, whatever PATH has."""

import os
import subprocess
import sys

from photonflow._executable import command

if __name__ == "__main__":
    line = [command(), *sys.argv[1:]]
    if sys.platform == "win32":  # where exec would return to the shell at once
        sys.exit(subprocess.call(line))
    os.execv(line[0], line)
