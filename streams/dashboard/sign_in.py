"""What a browser gets in place of the dashboard until it has a token. It needs no other file."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path

from starlette.responses import HTMLResponse


@cache
def _page() -> tuple[str, str]:
    """The page, and a policy that allows its one style and one script."""
    html = (Path(__file__).parent / "static" / "sign-in.html").read_text(encoding="utf-8")
    policy = "default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'"
    for tag, text in re.findall(r"<(style|script)>(.*?)</\1>", html, re.S):
        policy += f"; {tag}-src 'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
    return html, f"{policy}; frame-ancestors 'none'"


def sign_in_page() -> HTMLResponse:
    html, policy = _page()
    headers = {
        "Content-Security-Policy": policy,
        "Cache-Control": "no-store",
        "Referrer-Policy": "no-referrer",
    }
    return HTMLResponse(html, 401, headers | {"WWW-Authenticate": "Bearer"})
