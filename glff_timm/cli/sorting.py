"""Copying photos into a folder for each class."""

import filecmp
import os
import re
import shutil
from collections import Counter
from pathlib import Path

from glff_timm.classifier.examples import Label
from glff_timm.cli.rows import UNKNOWN
from glff_timm.storage import replacing

_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|%]|^[.(]|[. ]$')


def folder_name(label: Label | None) -> str:
    """One path component. Different labels get different ones."""
    if label is None:
        return UNKNOWN
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", str(label)) or "%"


class Sorter:
    """Never overwrites. A copy that an earlier run made is recognised, and not made again."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._taken: Counter[Path] = Counter()

    def copy(self, source: Path, label: Label | None) -> None:
        wanted = self.root / folder_name(label) / source.name
        wanted.parent.mkdir(parents=True, exist_ok=True)
        while True:
            self._taken[wanted] += 1
            number = self._taken[wanted]
            target = wanted if number == 1 else wanted.with_stem(f"{wanted.stem}-{number}")
            if not os.path.lexists(target):
                break
            if target.is_file() and filecmp.cmp(source, target, shallow=False):
                return
        with replacing(target) as temporary:
            shutil.copyfile(source, temporary)
            os.utime(temporary, (source.stat().st_mtime,) * 2)
            target.touch(exist_ok=False)
