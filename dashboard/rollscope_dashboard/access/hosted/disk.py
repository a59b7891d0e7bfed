"""A visitor's share of the disk. Only what they can delete counts against it."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path

from rollscope.errors import BadInput
from rollscope.store.folder import DATABASE, Store
from rollscope_dashboard.access.allowance import MIB, UploadAllowance
from rollscope_dashboard.access.hosted.limits import Limits
from rollscope_dashboard.server import downloads, uploads

_RECORDINGS_SHARE = 0.75
_RESERVE_BYTES = 1024 * MIB
_DELETE = "Delete some checkpoints or runs."


def _size(*folders: Path) -> int:
    used = 0
    for parent, _, names in (level for folder in folders for level in os.walk(folder)):
        for name in names:
            with suppress(FileNotFoundError):
                used += Path(parent, name).stat().st_size
    return used


class Disk:
    def __init__(self, store: Store, limits: Limits) -> None:
        self._store, self._limits = store, limits
        self._share, self._per_upload = int(limits.disk_mib * MIB), int(limits.upload_mib * MIB)

    def free_bytes(self) -> int:
        """Raises when nothing is left."""
        if shutil.disk_usage(self._store.folder).free < _RESERVE_BYTES:
            raise BadInput(
                "This server's disk is full. Try again later, or run Rollscope on your own machine."
            )
        free, solved = self._share - self._used(), self._store.cache / "gp"
        if _size(solved) > free:
            # It can be made again.
            shutil.rmtree(solved, ignore_errors=True)
        if free <= 0:
            raise BadInput(f"You have used your {self._limits.disk_mib:,g} MiB here. {_DELETE}")
        return free

    def upload_allowance(self) -> UploadAllowance:
        free = self.free_bytes()
        if free >= self._per_upload:
            return UploadAllowance.per_upload(self._per_upload)
        left = f"{free / MIB:,.3g} MiB" if free < 100 * MIB else f"{free / MIB:,.0f} MiB"
        refusal = (
            f"These files do not fit: {left} of your {self._limits.disk_mib:,g} MiB here are left. {_DELETE}"
        )
        return UploadAllowance(free, refusal, is_disk=True)

    def download_room(self) -> int:
        """Nobody is kept from their results. Earlier downloads give way once they outgrow one upload."""
        folder = downloads.folder_of(self._store)
        if _size(folder) > self._per_upload:
            shutil.rmtree(folder, ignore_errors=True)
        return self._per_upload

    def check_recording(self) -> None:
        """Stops well short of the share, so that readers of a link cannot lock its owner out."""
        if self._used() > _RECORDINGS_SHARE * self._share:
            raise BadInput(
                "The owner of this run has too little space left here for more recordings. "
                "Deleting other checkpoints or runs makes room."
            )

    def _used(self) -> int:
        store = self._store
        kept = _size(store.folder / "files", store.videos, uploads.folder_of(store))
        return kept + (store.folder / DATABASE).stat().st_size
