"""How much a visitor may send, and what they are told beyond that."""

from __future__ import annotations

from dataclasses import dataclass

from rollscope.errors import BadInput

MIB = 1024**2


@dataclass(frozen=True)
class UploadAllowance:
    most_bytes: int
    refusal: str
    is_disk: bool = False
    """What binds is the space that is left, not the limit on one upload."""

    @staticmethod
    def per_upload(most_bytes: int) -> UploadAllowance:
        return UploadAllowance(
            most_bytes,
            f"An upload can be at most {most_bytes / MIB:,.4g} MiB here. Leave out replay buffers and "
            "videos.",
        )

    def check(self, size: int) -> None:
        if size > self.most_bytes:
            raise BadInput(self.refusal)
