"""A visitor's share of the disk. Only what they can delete counts against it."""

from __future__ import annotations

import shutil

from rollscope.errors import BadInput
from rollscope.workspace import Workspace, size_of
from rollscope_dashboard.access.allowance import MIB, UploadAllowance
from rollscope_dashboard.access.hosted.limits import Limits

_RECORDINGS_SHARE = 0.75
_RESERVE_BYTES = 1024 * MIB
_DELETE = "Delete some checkpoints or runs."


def free_bytes(workspace: Workspace, limits: Limits) -> int:
    """Raises when nothing is left."""
    if shutil.disk_usage(workspace.folder).free < _RESERVE_BYTES:
        raise BadInput("This server's disk is full. Try again later, or run Rollscope on your own machine.")
    free = workspace.free_bytes(int(limits.disk_mib * MIB)) - size_of(workspace.transit / "uploads")
    if free <= 0:
        raise BadInput(f"You have used your {limits.disk_mib:,g} MiB here. {_DELETE}")
    return free


def upload_allowance(workspace: Workspace, limits: Limits) -> UploadAllowance:
    free = free_bytes(workspace, limits)
    if free >= limits.upload_mib * MIB:
        return UploadAllowance.per_upload(int(limits.upload_mib * MIB))
    left = f"{free / MIB:,.3g} MiB" if free < 100 * MIB else f"{free / MIB:,.0f} MiB"
    refusal = f"These files do not fit: {left} of your {limits.disk_mib:,g} MiB here are left. {_DELETE}"
    return UploadAllowance(free, refusal, is_disk=True)


def check_recording(workspace: Workspace, limits: Limits) -> None:
    """Stops well short of the share, so that readers of a link cannot lock its owner out."""
    share = int(limits.disk_mib * MIB)
    if workspace.free_bytes(share) < (1 - _RECORDINGS_SHARE) * share:
        raise BadInput(
            "The owner of this run has too little space left here for more recordings. "
            "Deleting other checkpoints or runs makes room."
        )
