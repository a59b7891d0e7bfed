"""Starts and stops the dashboard's server."""

from __future__ import annotations

import os
import secrets
import signal
import socket
import sys
import tempfile
import threading
import webbrowser
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from starlette.applications import Starlette
from starlette.middleware import Middleware

from rollscope.errors import BadInput
from rollscope.files import limits
from rollscope.jobs.planning import worker_count
from rollscope.store.folder import data_folder
from rollscope.workspace.workspace import Workspace
from rollscope_dashboard.access.allowance import MIB
from rollscope_dashboard.access.hosted.identity import GiveCookie
from rollscope_dashboard.access.hosted.limits import Limits
from rollscope_dashboard.access.hosted.site import HostedSite
from rollscope_dashboard.access.login import Lock, RequireLogin, host_name, is_loopback
from rollscope_dashboard.access.origins import SameOriginOnly
from rollscope_dashboard.access.site import Site
from rollscope_dashboard.cli.output import remark, say
from rollscope_dashboard.server.prefixes import RootFromBrowser, WithoutPrefix
from rollscope_dashboard.server.request_filter import RequestFilter
from rollscope_dashboard.server.routes import routes
from rollscope_dashboard.ui import assets
from rollscope_dashboard.ui.page import build_page, head, theme


@dataclass(frozen=True)
class ServerOptions:
    host: str = "127.0.0.1"
    port: int | None = None
    roots: tuple[Path, ...] = ()
    data_dir: str | None = None
    workers: int | None = None
    ray: str | None = None
    auth: str | None = None
    token: str = ""
    trusted_hosts: tuple[str, ...] = ()
    share: bool = False
    hosted: bool = False
    open_browser: bool = False

    @property
    def is_exposed(self) -> bool:
        """Whether other machines can reach it."""
        return self.share or not is_loopback(self.host)

    @cached_property
    def lock(self) -> Lock | None:
        """Only a hosted server is open to all, since its visitors share nothing."""
        if self.trusted_hosts and (self.auth is not None or self.token or self.hosted):
            raise BadInput(
                "--trust-host only waives the generated token, and this server has none. Leave it out."
            )
        if self.auth is not None:
            user, _, password = self.auth.partition(":")
            if not user or not password:
                raise BadInput("A login is USER:PASSWORD, and neither can be empty.")
            return Lock(password, user)
        if self.token:
            return Lock(self.token)
        names = tuple(map(host_name, self.trusted_hosts))
        return None if self.hosted else Lock(secrets.token_hex(24), None, not self.is_exposed, names)


def _site(settings: ServerOptions) -> Site:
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


def _guards(lock: Lock | None) -> Callable[[Starlette], Any]:
    """They go in as the server starts, since middleware that is handed to Gradio ends up inside its own."""

    @cache
    def tell_token() -> None:
        if lock and lock.open_here:
            remark(
                f"A request came from beyond this machine, or under another name. Its token is {lock.secret}"
            )

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        assert app.middleware_stack is not None
        inner = RequireLogin(app.middleware_stack, lock, tell_token) if lock else app.middleware_stack
        app.middleware_stack = SameOriginOnly(WithoutPrefix(inner))
        yield

    return lifespan


@contextmanager
def running(settings: ServerOptions) -> Iterator[tuple[Site, str]]:
    """Yields the site and its address."""
    guards, site = _guards(settings.lock), _site(settings)
    site.is_locked = settings.lock is not None and not settings.lock.open_here and not settings.trusted_hosts
    most_bytes = int(site.limits.upload_mib * MIB) if isinstance(site, HostedSite) else limits.UPLOAD_BYTES
    middleware = [Middleware(RequestFilter, most_bytes), Middleware(RootFromBrowser)]
    middleware += [Middleware(GiveCookie)] if site.hosted else []
    try:
        # Gradio's cache is by default shared with every other Gradio program on the machine.
        with tempfile.TemporaryDirectory(prefix="rollscope-api-") as uploads:
            os.environ["GRADIO_TEMP_DIR"] = uploads
            site.start()
            page = build_page(site)
            try:
                _, address, site.tunnel = page.launch(
                    server_name=settings.host,
                    server_port=settings.port,
                    share=settings.share,
                    max_file_size=most_bytes,
                    app_kwargs={"routes": routes(site).routes, "middleware": middleware, "lifespan": guards},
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


def serve(settings: ServerOptions) -> None:
    """Until Ctrl-C. Runs under way are taken up again at the next start."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    lock = settings.lock
    needs_token = lock and lock.user is None and not lock.open_here and not lock.trusted_hosts
    query = f"?{urlencode({'token': lock.secret})}" if lock and needs_token else ""
    if settings.trusted_hosts:
        remark(
            "Warning: anyone who can reach this address can see, run and delete everything here. "
            "Leave out --trust-host to ask for a token, or use --hosted to keep visitors apart."
        )
    with suppress(KeyboardInterrupt), running(settings) as (site, address):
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
        if site.workspace.store.read_only:
            remark(f"{site.workspace.store.folder} is read-only, so results can only be read and exported.")
        if settings.open_browser and _has_screen():
            webbrowser.open(address + query)
        threading.Event().wait()
