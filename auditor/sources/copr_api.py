"""Requests to the api_3 of Copr."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from unwind_audit.auditor.sources import web
from unwind_audit.auditor.sources.replies import field
from unwind_audit.errors import LimitExceeded, MalformedInput

PAGE = 1000
MAX_PAGES = 1000


class Api:
    def __init__(self, frontend: str) -> None:
        self._frontend = frontend.rstrip("/")

    def pages(self, path: str, **query: object) -> Iterator[Any]:
        offset = 0
        for _ in range(MAX_PAGES):
            reply = self.get(path, **query, limit=PAGE, offset=offset, order="id", order_type="ASC")
            items = field(reply, "items", list)
            yield from items
            offset += len(items)
            # Replies give no total, but they repeat the limit that was applied.
            if not items or len(items) < field(reply.get("meta"), "limit", int, PAGE):
                return
        raise LimitExceeded(f"{path} has more than {MAX_PAGES} pages")

    def get(self, path: str, **query: object) -> Any:
        try:
            return json.loads(web.call(f"{self._frontend}/api_3/{path}?{urlencode(query)}".rstrip("?")))
        except (ValueError, RecursionError) as error:
            raise MalformedInput(f"Copr's reply to {path} is not JSON") from error
        except web.Refused as refusal:
            with suppress(ValueError, RecursionError, MalformedInput):
                refusal.message = f"Copr says: {field(json.loads(refusal.body), 'error', str)[:300]}"
            raise
