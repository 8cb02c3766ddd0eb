"""`serve`: the page and an HTTP API, from this computer."""

import errno
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from typing import TYPE_CHECKING
from urllib.parse import quote

from speciesid.errors import SpeciesIdError
from speciesid.files import PathLike
from speciesid.progress import log

if TYPE_CHECKING:
    from speciesid.identifier import Identifier

_PORTS = range(8377, 8477)


def serve(
    results: PathLike | None = None,
    *,
    model: "Identifier | PathLike | None" = None,
    port: int | None = None,
    host: str = "127.0.0.1",
    token: str | None = None,
    browser: bool = True,
    root: PathLike | None = None,
    corrections: PathLike | None = None,
    language: str | None = None,
    device: str = "auto",
    on_start: Callable[[str], object] = log.info,
) -> None:
    """Run the app until it is interrupted. `on_start` is given its address."""
    import uvicorn

    from speciesid.web.server.app import make_app
    from speciesid.web.server.project import Project
    from speciesid.web.server.shelf import Shelf

    shelf = Shelf(model, device)
    project = Project(results, root, corrections, shelf.classes, language)
    with _listening(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if not ip_address(address).is_loopback:
            token = token or secrets.token_urlsafe(16)
            log.warning("Anyone on the network who has this address's token can see the photos.")
        if ip_address(address).is_unspecified:
            host = socket.gethostname()
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
        url += f"?token={quote(token, safe='')}" if token else ""
        # The access log would hold the token.
        config = uvicorn.Config(
            make_app(shelf, project, token),
            log_config=None,
            access_log=False,
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=2,
        )
        on_start(url)
        if browser:
            threading.Thread(target=_open, args=(url,), daemon=True).start()
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listening(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for each in _PORTS if port is None else [port]:
        try:
            listener = socket.create_server((host, each), family=family)
        except (OSError, OverflowError) as error:
            if port is not None or getattr(error, "errno", None) != errno.EADDRINUSE:
                why = str(getattr(error, "strerror", error)).partition(" (")[0]
                raise SpeciesIdError(f"Cannot listen on {host}, port {each}: {why}.") from error
        else:  # Connections inherit this. Without it, each answer waits 40 ms for an ACK.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            return listener
    raise SpeciesIdError("The usual ports are taken. Give another with --port.")


def _open(url: str) -> None:
    """Not in a text browser, which would take over the terminal."""
    with suppress(webbrowser.Error):
        if type(found := webbrowser.get()) not in (webbrowser.GenericBrowser, webbrowser.Elinks):
            found.open(url)
