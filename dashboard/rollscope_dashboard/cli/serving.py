"""`serve`."""

from __future__ import annotations

import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import click

from rollscope_dashboard.cli import status
from rollscope_dashboard.cli.options import everywhere, own_code, ray, workers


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
@own_code
@workers
@ray
@everywhere
def serve(host: str | None, hosted: bool, **given: Any) -> int:
    """Start the dashboard.

    Beyond this machine it asks for a token, which it prints. ROLLSCOPE_TOKEN sets one that lasts.
    """
    # Before Gradio is imported, which is when it reads this.
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    import webbrowser

    from rollscope_dashboard.cli.output import remark, say
    from rollscope_dashboard.server import launch

    on_a_space = "SPACE_ID" in os.environ
    host = host or ("0.0.0.0" if on_a_space else "127.0.0.1")
    token = os.environ.get("ROLLSCOPE_TOKEN", "").strip()
    settings = launch.ServerOptions(host=host, token=token, hosted=hosted or on_a_space, **given)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    lock = settings.lock
    needs_token = lock and lock.user is None and not lock.open_here and not lock.trusted_hosts
    query = f"?{urlencode({'token': lock.secret})}" if lock and needs_token else ""
    if settings.trusted_hosts:
        remark(
            "Warning: anyone who can reach this address can see, run and delete everything here. "
            "Leave out --trust-host to ask for a token, or use --hosted to keep visitors apart."
        )
    if settings.code and settings.roots:
        remark("Whoever uses this page can have code run for any file under --root. Uploads never run any.")
    with suppress(KeyboardInterrupt), launch.running(settings, remark) as (site, address):
        say(f"Rollscope is at {address}{query}", "bold")
        if settings.host.strip("[]") in ("0.0.0.0", "::") and not settings.hosted:
            say(f"From other machines, open http://{socket.gethostname()}:{urlsplit(address).port}/{query}")
        if settings.share:
            say(
                f"Its public link is {site.tunnel}/{query}"
                if site.tunnel
                else "No public link could be opened."
            )
        if query:
            say("Whoever has the token can see, run and delete everything here.")
        if site.workspace.read_only:
            remark(f"{site.workspace.folder} is read-only, so results can only be read and exported.")
        if settings.open_browser and _has_screen():
            webbrowser.open(address + query)
        threading.Event().wait()
    return status.DONE


def _has_screen() -> bool:
    """Without one, `webbrowser` would start a text browser in this very terminal."""
    return sys.platform != "linux" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ


COMMANDS = (serve,)
