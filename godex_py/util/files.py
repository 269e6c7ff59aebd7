"""Creates and replaces files safely: private to the current user, and never half written."""

import os
import shutil
import tempfile
from pathlib import Path


def ensure_private_file(path: Path) -> Path:
    """Create a file and its folder where they are missing, readable only by the current user. Return the path."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():  # opening and closing a database would release this process's locks on it
        path.touch(mode=0o600)
    return path


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file in one step, since another program may be reading it.

    A symbolic link stays a link, and an existing file keeps its mode.
    """
    path = path.resolve()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    temporary = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
