"""The same as `glff evaluate`."""

import sys

from glff_timm.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
