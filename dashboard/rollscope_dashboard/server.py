"""Starts and stops the dashboard's server."""

from __future__ import annotations

import ipaddress
import os
import signal
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from starlette.middleware import Middleware

from rollscope.errors import BadInput
from rollscope.files import limits
from rollscope.jobs.planning import worker_count
from rollscope.store.folder import data_folder
from rollscope.workspace import Workspace
from rollscope_dashboard import assets
from rollscope_dashboard.cli.output import remark, say
from rollscope_dashboard.hosting.identity import GiveCookie
from rollscope_dashboard.hosting.limits import MIB, Limits
from rollscope_dashboard.hosting.site import HostedSite
from rollscope_dashboard.page import build_page, head, theme
from rollscope_dashboard.request_filter import RequestFilter
from rollscope_dashboard.routes import routes
from rollscope_dashboard.site import Site


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int | None = None
    roots: tuple[Path, ...] = ()
    data_dir: str | None = None
    workers: int | None = None
    ray: str | None = None
    auth: str | None = None
    share: bool = False
    hosted: bool = False
    open_browser: bool = False

    @property
    def login(self) -> tuple[str, str] | None:
        if self.auth is None:
            return None
        user, _, password = self.auth.partition(":")
        if not user or not password:
            raise BadInput("A login is USER:PASSWORD, and neither can be empty.")
        return user, password

    @property
    def is_exposed(self) -> bool:
        """Whether strangers could reach the one workspace that everybody shares."""
        try:
            loopback = self.host == "localhost" or ipaddress.ip_address(self.host.strip("[]")).is_loopback
        except ValueError:
            loopback = False
        return (self.share or not loopback) and not self.auth and not self.hosted


def _site(settings: Settings) -> Site:
    if not settings.hosted:
        return Site(Workspace(settings.data_dir, settings.workers, ray=settings.ray), settings.roots)
    if settings.ray is not None:
        raise BadInput("--ray would open the cluster to strangers. Leave it out, or leave out --hosted.")
    if settings.roots:
        raise BadInput(
            "--root would open this machine's files to strangers. Leave it out, or leave out --hosted."
        )
    return HostedSite(
        data_folder(settings.data_dir), worker_count(settings.workers), Limits.from_environment()
    )


@contextmanager
def running(settings: Settings) -> Iterator[tuple[Site, str]]:
    """Yields the site and its address."""
    login, site = settings.login, _site(settings)
    most_bytes = int(site.limits.upload_mib * MIB) if isinstance(site, HostedSite) else limits.UPLOAD_BYTES
    middleware = [Middleware(RequestFilter, most_bytes), *([Middleware(GiveCookie)] if site.hosted else [])]
    try:
        # Gradio's cache is by default shared with every other Gradio program on the machine.
        with tempfile.TemporaryDirectory(prefix="rollscope-api-") as cache:
            os.environ["GRADIO_TEMP_DIR"] = cache
            site.start()
            page = build_page(site)
            try:
                _, address, site.tunnel = page.launch(
                    server_name=settings.host,
                    server_port=settings.port,
                    share=settings.share,
                    auth=login,
                    max_file_size=most_bytes,
                    app_kwargs={"routes": routes(site).routes, "middleware": middleware},
                    theme=theme(),
                    head=head(),
                    favicon_path=assets.STATIC / "icon.svg",
                    footer_links=[],
                    run_history=False,
                    ssr_mode=False,
                    mcp_server=False,
                    enable_monitoring=False,
                    prevent_thread_lock=True,
                    quiet=True,
                )
            except OSError as error:
                where = f"{settings.host}:{settings.port}" if settings.port else settings.host
                raise BadInput(
                    f"Rollscope cannot listen on {where}. Choose another --port or --host."
                ) from error
            try:
                yield site, address
            finally:
                page.close(verbose=False)
    finally:
        site.close()


def _has_screen() -> bool:
    """Without one, `webbrowser` would start a text browser in this very terminal."""
    return sys.platform != "linux" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ


def serve(settings: Settings) -> None:
    """Until Ctrl-C. Runs under way are taken up again at the next start."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if settings.is_exposed:
        remark(
            "Warning: anyone who can reach this address can see, run and delete everything here. "
            "Add a login with --auth USER:PASSWORD, or use --hosted to keep visitors apart."
        )
    with suppress(KeyboardInterrupt), running(settings) as (site, address):
        say(f"Rollscope is at {address}", "bold")
        if settings.share:
            say(f"Its public link is {site.tunnel}" if site.tunnel else "No public link could be opened.")
        if settings.open_browser and _has_screen():
            webbrowser.open(address)
        threading.Event().wait()
