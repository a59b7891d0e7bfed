"""The data folder, which holds everything that Rollscope keeps."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from platformdirs import user_data_path

from rollscope.errors import BadInput
from rollscope.store.blobs import Blobs
from rollscope.store.database import Database
from rollscope.store.episodes import Episodes
from rollscope.store.runs import Runs
from rollscope.store.shelf import Shelf


def data_folder(chosen: str | os.PathLike[str] | None = None) -> Path:
    folder = chosen or os.environ.get("ROLLSCOPE_DATA_DIR") or user_data_path("rollscope")
    return Path(folder).expanduser().absolute()


class Store:
    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = data_folder(folder)
        self.cache, self.videos = self.folder / "cache", self.folder / "videos"
        self.holders = self.folder / "holders"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            # First, so that a store from a newer version is refused before anything is added to it.
            self.database = Database(self.folder / "rollscope.sqlite")
            for part in (self.cache, self.videos, self.holders, self.folder / "files"):
                part.mkdir(exist_ok=True)
        except OSError as error:
            raise BadInput(
                f"{self.folder} cannot be the data folder: {error.strerror}. Choose another --data-dir."
            ) from error
        self.blobs = Blobs(self.folder / "files")
        self.shelf = Shelf(self.database)
        self.runs = Runs(self.database)
        self.episodes = Episodes(self.database)

    def delete_run(self, id: str) -> None:
        run = self.runs.get(id)
        self.runs.remove(run.id)
        shutil.rmtree(self.videos / run.id, ignore_errors=True)

    def delete_older_than(self, time: float) -> None:
        """Runs and uploads from before `time`, except runs under way."""
        runs = [run for run in self.runs.all() if run.created < time and not run.active]
        for run in runs:
            self.delete_run(run.id)
        tables = ("checkpoints", "companions", "logs")
        old = [
            table for table in tables if self.database.rows(f"SELECT 1 FROM {table} WHERE created < ?", time)
        ]
        for table in old:
            self.database.change(f"DELETE FROM {table} WHERE created < ?", time)
        if runs or old:
            self.free_space()

    def free_space(self) -> None:
        """Deletes the files that neither the library nor a run with its checkpoint still needs."""
        with self.blobs.lock:
            entries = self.shelf.entries()
            listed = {entry.id for entry in entries}
            runs = [run for run in self.runs.all() if run.active or run.checkpoint in listed]
            manifests = [entry.source.files for entry in entries] + [run.source.files for run in runs]
            manifests += [log.files for log in self.shelf.logs()]
            wanted = {digest for files in manifests for digest in files.values()}
            self.blobs.keep_only(wanted | {file.hash for file in self.shelf.shared_files()})
