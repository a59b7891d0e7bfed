"""`serve`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import click

from rollscope_dashboard.cli import status
from rollscope_dashboard.cli.options import everywhere, ray, workers


@click.command()
@click.option("--host", metavar="H", help="The address to listen on. [default: 127.0.0.1]")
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
@click.option(
    "--auth", envvar="ROLLSCOPE_AUTH", metavar="USER:PASSWORD", help="A login; also ROLLSCOPE_AUTH."
)
@click.option(
    "--trust-host",
    "trusted_hosts",
    multiple=True,
    metavar="NAME",
    help="Ask no token of anyone who opens the page under this host name.",
)
@click.option("--share", is_flag=True, help="Open a temporary public link through Gradio.")
@click.option("--hosted", is_flag=True, help="Keep visitors apart and limit them; automatic on a Space.")
@click.option("--open", "open_browser", is_flag=True, help="Open the page in a browser.")
@workers
@ray
@everywhere
def serve(host: str | None, hosted: bool, **settings: Any) -> int:
    """Start the dashboard.

    Beyond this machine it asks for a token, which it prints. ROLLSCOPE_TOKEN sets one that lasts.
    """
    # Before Gradio is imported, which is when it reads this.
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    from rollscope_dashboard.server import launch

    on_a_space = "SPACE_ID" in os.environ
    host = host or ("0.0.0.0" if on_a_space else "127.0.0.1")
    token = os.environ.get("ROLLSCOPE_TOKEN", "").strip()
    launch.serve(launch.ServerOptions(host=host, token=token, hosted=hosted or on_a_space, **settings))
    return status.DONE


COMMANDS = (serve,)
