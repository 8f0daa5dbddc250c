"""A probed program runs with a throwaway home, in a throwaway copy of the current folder.

Agents overwrite and append to files in both places, and a probe runs them dozens of times. As
they only ever meet copies, there is nothing to put back, and a killed probe harms no file.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from wirewitness.basics.errors import UserError
from wirewitness.capture.locate import captures_folder, data_folder
from wirewitness.probe import environment
from wirewitness.probe.target import Target

COPY_LIMIT = 1 << 30  # Bytes, for what --copy names.
ENTRY_LIMIT, SIZE_LIMIT = 5_000, 64 << 20  # For the copy of the current folder.
SPARE = ".before-probe"  # The end of the name of a spare copy: see originals.py.
SIDECARS = ("-wal", "-shm", "-journal")  # The ends of the names of SQLite's other files.

_NEVER_COPIED = {".git", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
_VERSIONS = ".tool-versions"  # Without it, asdf's shims start nothing.


@dataclass
class Listing:
    """This lists what to copy of the user's folder. The paths are the user's."""

    files: set[Path] = field(default_factory=set)
    folders: set[Path] = field(default_factory=set)
    packages: set[Path] = field(default_factory=set)  # Installed ones, which are linked.
    size: int = 0
    private: set[Path] = field(default_factory=set)  # The home's hidden entries, and our own.
    too_large: set[Path] = field(default_factory=set)

    @property
    def entries(self) -> int:
        return len(self.files) + len(self.folders)

    def leaves_out(self, path: Path) -> bool:
        """Tell whether a path in the user's folder lies where the copy has nothing of its own."""
        return any(map(path.is_relative_to, self.packages | self.private | self.too_large))


def list_project(target: Target, out: Path) -> Listing:
    """List the current folder's entries, each whole or not at all, as far as the limits allow.

    Files come before folders and hidden folders come last, as scripts and their settings matter
    most. The hidden folders of a home hold logins and history, and are never copied.
    """
    private = {out, data_folder(), captures_folder(), target.home}
    if target.cwd == target.home:
        private.update(target.home.glob(".*"))
    whole = Listing(private={path for path in private if target.cwd in path.parents})
    skipped = whole.private.union(filter(Path.is_file, with_sidecars(target.named)))
    for entry in sorted(target.cwd.iterdir(), key=_importance):
        part = Listing()
        if _add(part, entry, skipped, ENTRY_LIMIT - whole.entries, SIZE_LIMIT - whole.size):
            whole.files |= part.files
            whole.folders |= part.folders
            whole.packages |= part.packages
            whole.size += part.size
        else:
            whole.too_large.add(entry)
    return whole


def _importance(entry: Path) -> tuple[bool, bool, str]:
    is_folder = os.path.isdir(entry)  # noqa: PTH112 - Path.is_dir raises where access is denied.
    return is_folder, entry.name.startswith("."), entry.name


def _add(listing: Listing, top: Path, skipped: Collection[Path], entries: int, size: int) -> bool:
    """List a file or a tree, and tell whether it fits. Links are followed, so none leads back."""
    waiting = [top]
    while waiting and listing.entries <= entries and listing.size <= size:
        path = waiting.pop()
        if path in skipped or path.name in _NEVER_COPIED or path.suffix == SPARE:
            continue
        with suppress(OSError):  # What we cannot read, the agent could not read either.
            if path.is_file():
                listing.size += path.stat().st_size
                listing.files.add(path)
            elif path.name == "node_modules" or (path / "pyvenv.cfg").exists():
                listing.packages.add(path)
            elif path.is_dir():
                listing.folders.add(path)
                waiting += path.iterdir()
    return listing.entries <= entries and listing.size <= size


def home_files(target: Target) -> dict[Path, Path]:
    """Map each file that is to be copied into the home to its place there."""
    found: dict[Path, Path] = {}
    for given in target.copies:
        source = target.absolute(given)
        if not source.exists():
            raise UserError(f"Cannot copy {given}: no such file or folder.")
        for file in files_at(source, follow_symlinks=True):
            found[file] = _place_in_home(source, target) / file.relative_to(source)
    if sum(file.stat().st_size for file in found) > COPY_LIMIT:
        raise UserError("There is more than 1 GiB to copy.", "Name only the configuration files.")
    if (target.home / _VERSIONS).is_file():
        found[target.home / _VERSIONS] = Path(_VERSIONS)
    return found


def _place_in_home(source: Path, target: Target) -> Path:
    """What comes from the real home keeps its place; what comes from a project, only its name."""
    in_project = source.is_relative_to(target.cwd) and not target.home.is_relative_to(target.cwd)
    if source.is_relative_to(target.home) and not in_project:
        return source.relative_to(target.home)
    return Path(source.name)


def files_at(path: Path, *, follow_symlinks: bool = False) -> Iterator[Path]:
    """Yield a file, or every file below a folder."""
    if path.is_file():
        yield path
    for root, _, names in path.walk(follow_symlinks=follow_symlinks):
        yield from filter(Path.is_file, (root / name for name in names))


def with_sidecars(paths: Collection[Path]) -> list[Path]:
    """Return the paths, each with the files in which SQLite may keep a part of it."""
    return [Path(f"{path}{end}") for path in paths for end in ("", *SIDECARS)]


class Workspace:
    """This holds one run's folders, and gives the command and variables that lead into them."""

    def __init__(self, target: Target, project: Listing, root: Path) -> None:
        self.target, self.project, self.root = target, project, root
        self.home = root / "home"
        self.folder = root / "work" / (target.cwd.name or "project")

    def copy_of(self, path: Path) -> Path:
        """Return the place here of a path in the user's current folder."""
        return self.folder / path.relative_to(self.target.cwd)

    def places_of(self, path: Path) -> list[Path]:
        """Return where the agent may write here what it would write at this absolute path."""
        roots = {self.folder: self.target.cwd, self.home: self.target.home}
        places = [
            ours / path.relative_to(theirs)
            for ours, theirs in roots.items()
            if path.is_relative_to(theirs)
        ]
        return places or [self.root / "elsewhere" / path.name]

    @property
    def env(self) -> dict[str, str]:
        variables = environment.environment(self.target, self.home)
        variables["PWD"] = str(self.folder)
        return {name: self._redirected(value) for name, value in variables.items()}

    def words(self, command: Collection[str]) -> list[str]:
        """Return the command with paths that mean here what they meant in the user's folder."""
        words = []
        for word in command:
            name, equals, value = word.rpartition("=")
            words.append(name + equals + self._redirected(value))
        return words

    def _redirected(self, text: str) -> str:
        """A path leads into our copy, unless it names a file that the copy cannot have."""
        has_folder = "/" in text or os.sep in text
        is_list_or_url = os.pathsep in text or "://" in text
        path = self.target.absolute(Path(text))
        if not has_folder or is_list_or_url or text[0] == "~" or path.is_relative_to(self.root):
            return text
        if path in self.target.named and path != self.target.home:
            return str(self.places_of(path)[0])
        if path.is_relative_to(self.target.cwd) and not self.project.leaves_out(path):
            return str(self.copy_of(path)) if Path(text).is_absolute() else text
        is_file = os.path.isfile(path)  # noqa: PTH113 - Path.is_file raises on a long prompt.
        return str(path) if is_file else text


@contextmanager
def throwaway(target: Target, project: Listing) -> Iterator[Workspace]:
    with TemporaryDirectory(prefix="wirewitness-", ignore_cleanup_errors=True) as name:
        space = Workspace(target, project, Path(name).resolve())
        environment.make_home(space.home)
        for source, place in home_files(target).items():
            (space.home / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, space.home / place)
        _copy_project(space)
        for path in target.named:  # An agent may count on the folder that it saves in.
            for place in space.places_of(path):
                if path.parent.is_dir():
                    (place if path.is_dir() else place.parent).mkdir(parents=True, exist_ok=True)
        yield space


def _copy_project(space: Workspace) -> None:
    cwd, project = space.target.cwd, space.project
    for folder in (cwd, *project.folders):
        space.copy_of(folder).mkdir(parents=True, exist_ok=True)
    for file in project.files:
        with suppress(FileNotFoundError, PermissionError):
            shutil.copy2(file, space.copy_of(file))
    for packages in project.packages:
        _link(packages, space.copy_of(packages))
    # Node also looks for packages in the folders above, where a monorepo keeps them.
    above = (parent / "node_modules" for parent in cwd.parents)
    if packages_above := next(filter(Path.is_dir, above), None):
        _link(packages_above, space.root / "node_modules")
    if any((folder / ".git").exists() for folder in (cwd, *cwd.parents)):
        _make_repository(space.folder / ".git")


def _link(folder: Path, link: Path) -> None:
    if sys.platform == "win32":  # Symbolic links take a privilege there, and junctions do not.
        subprocess.run(["cmd", "/c", "mklink", "/J", link, folder], capture_output=True, check=True)
    else:
        link.symlink_to(folder)


def _make_repository(git: Path) -> None:
    """Make an empty repository: some agents need one, and some would commit to the user's."""
    for name in ("objects", "refs"):
        (git / name).mkdir(parents=True)
    (git / "HEAD").write_text("ref: refs/heads/main\n")
