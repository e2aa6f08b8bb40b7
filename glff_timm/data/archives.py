"""The official archives: downloading, checking and unpacking them."""

import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from torchvision.datasets import CIFAR100
from torchvision.datasets.utils import check_md5, download_url

from glff_timm.errors import GlffError


@dataclass(frozen=True)
class Archive:
    url: str
    md5: str
    folder: str
    """What it unpacks to."""

    def unpack(self, root: Path, download: bool) -> None:
        """Make `root / folder` from the archive in `root`, if it is there or may be fetched."""
        file = root / self.url.rpartition("/")[2]
        if (root / self.folder).is_dir() or not (download or file.is_file()):
            return
        if download:
            try:
                download_url(self.url, root, file.name, self.md5)
            except (OSError, RuntimeError) as error:
                raise GlffError(
                    f"could not download {self.url} ({error}). "
                    "Fetch it yourself, and name its folder with --data-root."
                ) from error
        elif not check_md5(file, self.md5):
            raise GlffError(f'"{file}" does not match its checksum. Download {self.url} again.')
        with tempfile.TemporaryDirectory(prefix=".", dir=root) as staging:
            try:
                with tarfile.open(file) as archive:
                    archive.extractall(staging, filter="data")
            except tarfile.TarError as error:
                raise GlffError(f'cannot unpack "{file}": {error}. Get another copy.') from error
            Path(staging, self.folder).rename(root / self.folder)


CIFAR = Archive(CIFAR100.url, CIFAR100.tgz_md5, CIFAR100.base_folder)
CUB = Archive(
    "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz",
    "97eceeb196236b17998738112f37df78",
    "CUB_200_2011",
)
