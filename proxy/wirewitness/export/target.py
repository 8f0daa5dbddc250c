"""Where an export lands: private to the user, whole or not at all, and never on other data."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from wirewitness.basics.errors import UserError
from wirewitness.basics.files import create_private, is_vacant


@contextmanager
def new_file(path: Path, *, force: bool) -> Iterator[BinaryIO]:
    _check_file(path, force)
    with _staging(path.resolve().parent, path) as staging:
        with create_private(staging / "export") as file:
            yield file
        _check_file(path, force)
        (staging / "export").replace(path.resolve())


def _check_file(path: Path, force: bool) -> None:
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not a file.", "Name a file, or - for standard output.")
    if path.exists() and not force:
        raise UserError(f"{path} exists.", "Choose another name, or replace it with --force.")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    if not is_vacant(path):
        raise UserError(f"{path} exists and is not an empty folder.", "Choose another name.")
    if path.exists():
        with _staging(path, path) as staging:
            yield staging
            for file in list(staging.iterdir()):
                file.rename(path / file.name)
    else:
        with _staging(path.parent, path) as staging:
            yield staging
            staging.rename(path)


@contextmanager
def _staging(folder: Path, target: Path) -> Iterator[Path]:
    """Make a private folder on the target's disk, and remove it afterwards with all it holds."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=".wirewitness-", dir=folder))
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise UserError(f"Cannot write {target}: {error.strerror or error}.") from error
