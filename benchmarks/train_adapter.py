"""The same as `glff adapt`."""

import sys

from glff_timm.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["adapt", *sys.argv[1:]]))
