"""Where `leash-cli` is."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from .errors import NotFoundError


def find_binary() -> str:
    """The binary that `$LEASH_CLI` names, else the one that was installed with this package, else the one on `PATH`."""
    found = os.environ.get("LEASH_CLI") or next(filter(Path.is_file, _installed()), None) or shutil.which("leash-cli")
    if not found:
        raise NotFoundError("cannot find leash-cli; install its wheel, or name it in LEASH_CLI", "not_found")
    return os.path.normpath(found) if isinstance(found, Path) else found


def _installed() -> Iterator[Path]:
    # It takes longer to import than all the rest.
    from importlib.metadata import distributions

    packages = Path(__file__).parent.parent
    # `pip install --target` puts it here, and records another place.
    yield packages / "bin" / "leash-cli"
    for distribution in distributions(name="leash-cli", path=[str(packages)]):
        yield from (packages / file for file in distribution.files or () if file.name == "leash-cli")
