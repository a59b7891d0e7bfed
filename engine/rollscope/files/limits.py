"""How much a checkpoint may ask of the machine. Each limit is far above what training leaves behind."""

GIB = 1024**3

UPLOAD_BYTES = 4 * GIB
UNPACKED_BYTES = 8 * GIB
MEMBERS = 50_000
ARCHIVE_NESTING = 4
PICKLE_NESTING = 4
TENSOR_BYTES = 4 * GIB
TEXT_BYTES = 256 * 1024**2
TABLE_CELLS = 20_000_000
