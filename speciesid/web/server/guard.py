"""Keeps other sites, and on a network other people, away from the app."""

import re
from secrets import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_MEGABYTES = 200
_LOOPBACK = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self' data: blob: 'unsafe-inline'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                (headers := MutableHeaders(scope=message)).update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        own = self._answer(HTTPConnection(scope)) if scope["type"] == "http" else None
        await (own or self._app)(scope, receive, with_headers)

    def _answer(self, request: HTTPConnection) -> Response | None:
        """None lets the request pass."""
        headers, host = request.headers, request.headers.get("host", "")
        # A site can point its own name at this computer. It cannot know a token.
        if not self._token and not _LOOPBACK.fullmatch(host):
            return _refusal(403, "This app answers only as localhost.")
        origin = headers.get("origin", f"http://{host}")
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        is_link = request.scope["method"] == "GET" and request.scope["path"] in ("/", "/docs")
        if origin not in (f"http://{host}", f"https://{host}") or (is_foreign and not is_link):
            return _refusal(403, "This app takes no requests from other sites.")
        if self._token:
            # Cookies are shared between ports, and two apps may run at once.
            cookie = f"speciesid-{request.scope['server'][1]}"
            if is_link and self._is_token(request.query_params.get("token", "")):
                response = RedirectResponse(request.scope["path"])
                response.set_cookie(cookie, self._token, httponly=True, samesite="lax")
                return response
            bearer = headers.get("authorization", "").partition(" ")[2]
            if not any(map(self._is_token, (bearer, request.cookies.get(cookie, "")))):
                return _refusal(401, "This needs the token in the address that speciesid printed.")
        length = headers.get("content-length", "")
        if length.isdecimal() and int(length) > MOST_MEGABYTES * 10**6:
            return _refusal(413, f"A request may have at most {MOST_MEGABYTES} MB.")
        return None

    def _is_token(self, given: str) -> bool:
        return compare_digest(given.encode(), (self._token or "").encode())


def _refusal(status: int, why: str) -> Response:
    return JSONResponse({"detail": why}, status)
