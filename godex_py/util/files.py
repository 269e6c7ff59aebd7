"""Files that only their owner can read."""

import os
import shutil
import tempfile
from pathlib import Path


def private_file(path: Path) -> Path:
    """Create a state file, and its folder, so that only their owner can read them."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():  # opening and closing a database would release this process's locks on it
        path.touch(mode=0o600)
    return path


def write_atomically(path: Path, content: bytes) -> None:
    """Whole or not at all, as another program may be reading it. A link stays a link and a file keeps its mode."""
    path = path.resolve()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
