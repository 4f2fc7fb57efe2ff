"""Writing a file in one step, so that a failure or a kill leaves the old one whole."""

import errno
import os
from pathlib import Path


def replace_file(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a file, or the one that a link points to. A file that was there keeps its permissions."""
    target = Path(path).resolve()
    # A rename would not ask whether the file may be written.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(errno.EACCES, "the file is read-only", str(target))
    draft = target.with_name(f".{os.urandom(8).hex()}.partial")  # beside it: a rename stays on one disk
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None  # the name that the user knows
    finally:
        draft.unlink(missing_ok=True)
