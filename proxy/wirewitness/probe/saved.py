"""What one run saved: told from what was there before, and kept beside its capture.

A transcript in the throwaway home is the run's own. Any other is shared, with the other runs and
with the user, whose files are put back as they were.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path

from wirewitness import files
from wirewitness.capture.locate import data_folder
from wirewitness.errors import UserError
from wirewitness.probe.home import files_at
from wirewitness.probe.subject import Subject

SAVED = "saved"  # The folder in a check's capture.
ASIDE = ".before-probe"
FILE_LIMIT, SIZE_LIMIT = 10_000, 256 << 20  # For what a shared folder holds beforehand.

_SIDECARS = ("-wal", "-shm", "-journal")  # SQLite's.

type Contents = dict[Path, bytes]


def shared_paths(subject: Subject) -> list[Path]:
    """The named transcripts that no throwaway home can keep apart."""
    named = (path for path in subject.transcripts if not _follows_home(path, subject))
    return [(subject.cwd / path).resolve() for path in named]


def _follows_home(path: Path, subject: Subject) -> bool:
    """Whether it is in a hidden folder of the home, and nothing leads the agent to the real one."""
    if not path.is_relative_to(subject.home):
        return path.is_relative_to("~")
    top, *_ = (*path.relative_to(subject.home).parts, "")
    hidden = top.startswith(".") or top in ("Library", "AppData")
    spelt_out = any(str(path) in word for word in (*subject.command, *subject.env.values()))
    return hidden and not spelt_out and not subject.cwd.is_relative_to(subject.home / top)


def private_paths(subject: Subject, home: Path) -> list[Path]:
    """Where the named transcripts are if the agent finds them by way of its home."""
    pairs = product(subject.transcripts, [Path("~"), subject.home])
    return [home / path.relative_to(root) for path, root in pairs if path.is_relative_to(root)]


@contextmanager
def set_aside(paths: Iterable[Path]) -> Iterator[None]:
    """Rename the files that are already there, so that every run starts without them."""
    with ExitStack() as undo:
        for file in filter(Path.is_file, _with_sidecars(paths)):
            aside = file.with_name(file.name + ASIDE)
            if aside.exists():
                hint = "Another probe is running, or one was killed: that is your original."
                raise UserError(f"{aside} exists.", hint)
            file.rename(aside)
            undo.callback(aside.replace, file)
        yield


@contextmanager
def watching(paths: list[Path], spared: Path) -> Iterator[Contents]:
    """On leaving, the result holds what was written meanwhile, and the files are as before.

    Our own files are never touched: those below `spared`, and the certificate authority.
    """
    before, written = _contents(paths, spared), dict[Path, bytes]()
    try:
        yield written
    finally:
        after = {file: file.read_bytes() for file in _files(paths, spared)}
        changed = {file for file in before | after if before.get(file) != after.get(file)}
        for file, data in after.items():
            if not changed.isdisjoint(_with_sidecars([file])):
                written[file] = _added(before.get(file, b""), data)
        for file in changed:
            _put_back(file, before.get(file))


def _added(before: bytes, after: bytes) -> bytes:
    """The lines that were appended to a log; of any other file, all."""
    return after.removeprefix(before) if before.endswith(b"\n") else after


def _put_back(file: Path, data: bytes | None) -> None:
    if data is None:
        file.unlink()
    else:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)


def _files(paths: Iterable[Path], spared: Path) -> list[Path]:
    found = (file for path in _with_sidecars(paths) for file in files_at(path))
    ours = spared, data_folder().resolve()
    return [f for f in found if not any(map(f.is_relative_to, ours)) and f.suffix != ASIDE]


def _contents(paths: list[Path], spared: Path) -> Contents:
    found = _files(paths, spared)
    if len(found) > FILE_LIMIT or sum(file.stat().st_size for file in found) > SIZE_LIMIT:
        limit = f"{FILE_LIMIT:,} files or {SIZE_LIMIT >> 20} MiB"
        hint = "Name the file that the agent writes, or a smaller folder."
        raise UserError(f"--transcript names more than {limit}.", hint)
    return {file: file.read_bytes() for file in found}


def _with_sidecars(paths: Iterable[Path]) -> list[Path]:
    return [Path(f"{path}{suffix}") for path in paths for suffix in ("", *_SIDECARS)]


def contents_of(transcripts: Iterable[Path]) -> Contents:
    return {file: file.read_bytes() for file in _with_sidecars(transcripts) if file.is_file()}


def keep(contents: Contents, capture: Path, roots: Iterable[Path]) -> list[Path]:
    """Write the files into the capture, each in its place below a root. Return the transcripts."""
    kept = []
    for file, data in contents.items():
        root = next(root for root in (*roots, Path(file.anchor)) if file.is_relative_to(root))
        copy = capture / SAVED / file.relative_to(root)
        copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        files.write_private(copy, data)
        kept.append(copy)
    return [copy for copy in kept if not copy.name.endswith(_SIDECARS)]
