"""`serve`."""

from __future__ import annotations

from pathlib import Path

import click

from rollscope_dashboard.cli import status
from rollscope_dashboard.cli.options import everywhere, workers


@click.command()
@click.option("--host", default="127.0.0.1", metavar="H", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(1, 65535), metavar="P", help="[default: the first free from 7860]"
)
@click.option(
    "--root",
    "roots",
    multiple=True,
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A folder in which the page may pick checkpoints.",
)
@click.option("--open", "open_browser", is_flag=True, help="Open the page in a browser.")
@workers
@everywhere
def serve(
    host: str,
    port: int | None,
    roots: tuple[Path, ...],
    open_browser: bool,
    workers: int | None,
    data_dir: str | None,
) -> int:
    """Start the dashboard."""
    from rollscope_dashboard.server import Settings, serve

    serve(Settings(host, port, roots, data_dir, workers, open_browser))
    return status.DONE


COMMANDS = (serve,)
