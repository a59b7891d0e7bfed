"""The entry of a Hugging Face Space: the dashboard in hosted mode."""

import os
import sys
from pathlib import Path

# A Space installs requirements.txt before the code is there, so Rollscope itself is not installed.
SOURCES = [str(Path(__file__).resolve().parent / root) for root in ("engine", "dashboard")]
VOLUME = Path("/data")

if __name__ == "__main__":
    sys.path[:0] = SOURCES
    os.environ["PYTHONPATH"] = os.pathsep.join([*SOURCES, *filter(None, [os.environ.get("PYTHONPATH")])])
    if os.access(VOLUME, os.W_OK):
        os.environ.setdefault("ROLLSCOPE_DATA_DIR", str(VOLUME / "rollscope"))
    from rollscope_dashboard.cli import main

    sys.argv[1:1] = ["serve", "--hosted"]
    main()
