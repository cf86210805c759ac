"""The file around a result: its header, its checksum, and writing it all at once."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import re
import secrets
import shutil
from importlib.metadata import version
from pathlib import Path

from admg2pymc.errors import DataError, InputError
from admg2pymc.storage.values import Record

FORMAT_VERSION = 3
_PACKAGES = ("admg2pymc", "arviz", "numba", "numpy", "pandas", "pymc", "pytensor", "scipy", "xarray")
# Every format starts so, whatever follows, and a foreign file is refused without reading the rest.
_OPENING = b'{"format":"admg2pymc","format_version":'
_HEAD_BYTES = 256


def check_writable(path: str | os.PathLike[str]) -> Path:
    """The file that writing to `path` would replace, with links followed."""
    try:
        target = Path(os.path.realpath(_as_path(path)))
        _check_place(target, path)
        # Only trying finds a full quota, or a folder whose permissions promise more than it allows.
        trial = _draft(target)
        trial.touch(exist_ok=False)
        trial.unlink()
    except OSError as error:
        raise InputError(f"cannot save to {path}: {error.strerror}") from error
    return target


def _draft(target: Path) -> Path:
    return target.with_name(f".admg2pymc-{secrets.token_hex(8)}.part")


def _check_place(target: Path, path: str | os.PathLike[str]) -> None:
    if not target.parent.is_dir():
        raise InputError(f"cannot save to {path}: the folder {target.parent} does not exist")
    if os.path.lexists(target) and not target.is_file():
        raise InputError(f"cannot save to {path}: it is {'a folder' if target.is_dir() else 'no plain file'}")
    for place in (target.parent, target):
        if place.exists() and not os.access(place, os.W_OK):
            raise InputError(f"cannot save to {path}: {place} is read-only")


def write(path: str | os.PathLike[str], result: Record) -> None:
    target = check_writable(path)
    document = {
        "format": "admg2pymc",
        "format_version": FORMAT_VERSION,
        "written_with": {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
        "sha256": _checksum(result),
        "result": result,
    }
    draft = _draft(target)
    try:
        with draft.open("x", encoding="ascii") as file:
            if target.exists():
                shutil.copymode(target, draft)
            json.dump(document, file, allow_nan=False)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> Record:
    with _as_path(path).open("rb") as file:
        head = file.read(_HEAD_BYTES)
        _check_head(head, path)
        content = head + file.read()
    try:
        document = json.loads(content)
        intact = _checksum(document["result"]) == document["sha256"]
    except (KeyError, RecursionError, ValueError) as error:
        raise damaged(path, "it is cut off, or was changed after it was saved") from error
    if not intact:
        raise damaged(path, "it was changed after it was saved, so its checksum does not match")
    return document["result"]


def damaged(path: str | os.PathLike[str], reason: str) -> DataError:
    return DataError(f"cannot load {path}: {reason}")


def _check_head(head: bytes, path: str | os.PathLike[str]) -> None:
    opening = b"".join(head.split())
    if _OPENING.startswith(opening):
        raise damaged(path, "it is cut off" if opening else "it is empty")
    found = re.match(re.escape(_OPENING) + rb"([1-9]\d*)", opening)
    if not found:
        raise damaged(path, "it is not a result that admg2pymc.save or --save wrote")
    if int(found[1]) > FORMAT_VERSION:
        raise damaged(
            path,
            f"it has format {int(found[1])}, and this release reads up to format {FORMAT_VERSION}; "
            "upgrade admg2pymc",
        )


def _checksum(result: Record) -> str:
    return hashlib.sha256(json.dumps(result, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _as_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file's name, not {type(path).__name__}")
    return Path(path)
