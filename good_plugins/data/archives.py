"""Datasets on disk: where they lie, where they came from, and getting them there whole."""

import contextlib
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import xxhash
from filelock import FileLock

from ..errors import InputError, PluginError
from .catalog import STORED, DatasetFacts

MIRROR = "citrinegui/GOOD"
_ORIGIN_FILE = "origin.txt"


@dataclass(frozen=True)
class DatasetFolder:
    """One domain of a dataset. Generated data has a root of its own, so it cannot stand in for the official."""

    root: Path
    facts: DatasetFacts
    domain: str
    generated: bool = False

    @property
    def host_root(self) -> Path:
        return self.root / "generated" if self.generated else self.root

    @property
    def path(self) -> Path:
        return self.host_root / self.facts.name / self.domain / "processed"

    def is_complete(self) -> bool:
        """False when the folder is absent or empty. A partly filled one is the user's, and is never replaced."""
        missing = [name for name in self.facts.all_files() if not (self.path / name).is_file()]
        if missing and any(self.path.glob("*")):
            raise InputError(f"{self.path} lacks {', '.join(missing)}. Add them, or move the folder away.")
        return not missing

    def origin(self) -> str:
        """official, imported, generated, or unknown for files that were put there by other means."""
        marker = self.path / _ORIGIN_FILE
        return marker.read_text().strip() if marker.exists() else "generated" if self.generated else "unknown"

    def fingerprint(self, shift: str) -> str:
        digest = xxhash.xxh3_64()
        for name in self.facts.files(shift).values():
            with (self.path / name).open("rb") as file:
                while chunk := file.read(1 << 22):
                    digest.update(chunk)
        return digest.hexdigest()

    def adopt(self, staged: Path, origin: str) -> None:
        """Moves a finished folder into place in one step."""
        (staged / _ORIGIN_FILE).write_text(origin + "\n")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        staged.replace(self.path)


@contextlib.contextmanager
def staging(root: Path, name: str) -> Iterator[Path]:
    """A scratch folder on the datasets' file system, held by one process per dataset."""
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / f".{name}.lock"), tempfile.TemporaryDirectory(dir=root, prefix=f".{name}-") as folder:
        yield Path(folder)


def _unpack(archive: zipfile.ZipFile, facts: DatasetFacts, root: Path, scratch: Path, origin: str) -> list[Path]:
    """Only files with expected names are read, and they are written under those names, never the archive's."""
    members = {PurePosixPath(info.filename).parts: info for info in archive.infolist()}
    found = []
    for domain in facts.domains:
        wanted = {name: members.get((facts.name, domain, "processed", name)) for name in facts.all_files()}
        if not any(wanted.values()):
            continue
        folder = DatasetFolder(root, facts, domain)
        found.append(folder.path)
        if folder.is_complete():
            continue
        (scratch / domain).mkdir()
        for name, info in wanted.items():
            if info is None:
                raise InputError(f"{archive.filename} lacks {facts.name}/{domain}/processed/{name}.")
            with archive.open(info) as source, (scratch / domain / name).open("wb") as target:
                shutil.copyfileobj(source, target)
        folder.adopt(scratch / domain, origin)
    return found


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is not a whole zip file ({error}). Download it again.") from error


def import_archive(path: Path, root: Path) -> list[Path]:
    """Unpacks a zip that was downloaded by hand. Domains that are already present stay as they are."""
    folders = []
    with _opened(path) as archive:
        for name in {member.split("/")[0] for member in archive.namelist()} & STORED.keys():
            with staging(root, name) as scratch:
                folders += _unpack(archive, STORED[name], root, scratch, "imported")
    if not folders:
        raise InputError(f"{path} holds no <dataset>/<domain>/processed/*.pt of a GOOD dataset.")
    return folders


def download(folder: DatasetFolder) -> None:
    """Fetches the folder's dataset from GOOD's mirror, unless it is there or another process just brought it."""
    from huggingface_hub import hf_hub_download

    facts = folder.facts
    with staging(folder.root, facts.name) as scratch:
        if folder.is_complete():
            return
        try:
            path = hf_hub_download(MIRROR, f"{facts.name}.zip", repo_type="dataset", local_dir=scratch)
        except Exception as error:  # the hub's network errors share no base class across its versions
            cause = str(error).strip().partition("\n")[0]
            offline = " Or pass --generate to build it offline." if facts.source == "offline generator" else ""
            raise PluginError(
                f"{facts.name} is missing and could not be downloaded ({type(error).__name__}: {cause}).\n"
                f"Fill {folder.path} from {facts.name}.zip of the Hugging Face dataset {MIRROR}, for example with "
                f"`good-plugins data import {facts.name}.zip`.{offline}"
            ) from error
        with _opened(Path(path)) as archive:
            _unpack(archive, facts, folder.root, scratch, "official")
    if not folder.is_complete():
        raise PluginError(f"The mirror's {facts.name}.zip has no domain '{folder.domain}'. Fill {folder.path}.")
