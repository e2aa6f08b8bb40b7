"""glff cache"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from glff_timm.cli.terminal import parse, say
from glff_timm.encoding.cache import Cache


@dataclass(frozen=True)
class Options:
    """Show or clear the cache of view features. $GLFF_CACHE moves it; $GLFF_CACHE_GB caps it."""

    clear: bool = False
    """Remove every cached feature."""
    cache_dir: Path | None = None
    """Another cache folder than the default."""


def run(arguments: Sequence[str]) -> None:
    options = parse(Options, "cache", arguments)
    cache = Cache.at(options.cache_dir)
    if options.clear:
        cache.clear()
    used = sum(stat.st_size for stat in cache.shards().values())
    say(f"{cache.folder}: {used / 1e9:.2f} GB of at most {cache.max_gb:g}")
