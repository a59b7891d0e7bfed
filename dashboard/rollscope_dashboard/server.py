"""Starts and stops the dashboard's server."""

from __future__ import annotations

import os
import signal
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"

from rollscope.errors import BadInput
from rollscope.workspace import Workspace
from rollscope_dashboard.cli.output import say
from rollscope_dashboard.page import STATIC, build_page, head, theme
from rollscope_dashboard.routes import routes
from rollscope_dashboard.site import Site


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int | None = None
    roots: tuple[Path, ...] = ()
    data_dir: str | None = None
    workers: int | None = None
    open_browser: bool = False


@contextmanager
def running(settings: Settings) -> Iterator[str]:
    """Yields the page's address."""
    site = Site(Workspace(settings.data_dir, settings.workers), settings.roots)
    try:
        site.start()
        page = build_page(site)
        try:
            _, address, _ = page.launch(
                server_name=settings.host,
                server_port=settings.port,
                app_kwargs={"routes": routes(site).routes},
                theme=theme(),
                head=head(),
                favicon_path=STATIC / "icon.svg",
                footer_links=[],
                run_history=False,
                ssr_mode=False,
                enable_monitoring=False,
                prevent_thread_lock=True,
                quiet=True,
            )
        except OSError as error:
            where = f"{settings.host}:{settings.port}" if settings.port else settings.host
            raise BadInput(f"Rollscope cannot listen on {where}. Choose another --port or --host.") from error
        try:
            yield address
        finally:
            page.close(verbose=False)
    finally:
        site.close()


def serve(settings: Settings) -> None:
    """Until Ctrl-C. Runs under way are taken up again at the next start."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), running(settings) as address:
        say(f"Rollscope is at {address}", "bold")
        if settings.open_browser:
            webbrowser.open(address)
        threading.Event().wait()
