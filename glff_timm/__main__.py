"""`python -m glff_timm`, which is also what `torchrun -m glff_timm` starts."""

import sys

from glff_timm.cli.main import main

sys.exit(main())
