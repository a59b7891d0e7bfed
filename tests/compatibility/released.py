"""The data that released versions wrote, and the ids in it."""

import zipfile
from pathlib import Path

DATA = Path(__file__).parents[1] / "data"
EXPORT = DATA / "exports" / "everything-format-1.zip"

JUDGED, ERRORS, UNFINISHED = "0b831bf6d64f54ada568", "7b1c45f2ffaac4008f22", "15ca35322e7e9aaa07b1"
CROSSED, SWEEP = "d33ef85fde44139c74a8", "2f9ee29c5e143f45ac38"
CARTPOLE = "cdbd9b5afe1a4f9a2ece"


def unpack_store(folder):
    with zipfile.ZipFile(DATA / "stores" / "version-1.zip") as archive:
        archive.extractall(folder)
    return folder
