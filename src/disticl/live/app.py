"""A site's HTTP routes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer

from disticl.errors import DisticlError
from disticl.live import wire
from disticl.live.guard import Guard
from disticl.live.ledger import LedgerFile, QuotaError, ReusedIdError, fingerprint
from disticl.live.site import Site

_INLINE_PAIRS = 10_000  # a search this small takes less time than handing it to a thread
_REFUSALS = {
    400: "The body cannot be read",
    401: "No valid token",
    403: "The site does not share this",
    409: "The request id was used for another request",
    412: "The site uses another encoder",
    413: "The request is too large",
    422: "The request is malformed",
    429: "The token's quota would be exceeded",
    503: "The ledger cannot be written",
}


def _common(
    about: wire.Info, tokens: Sequence[str], ledger: LedgerFile, most_bytes: int
) -> FastAPI:
    refusals: dict[int | str, dict[str, Any]] = {
        status: {"model": wire.Refusal, "description": text} for status, text in _REFUSALS.items()
    }
    app = FastAPI(
        title="disticl site",
        version=str(wire.PROTOCOL),
        docs_url=None,
        redoc_url=None,
        responses=refusals,
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # for the schema; Guard enforces it
    )
    app.add_middleware(Guard, tokens=tokens, request_bytes=most_bytes)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]  # the default reply quotes the input, which may not be JSON
        return JSONResponse({"detail": f"{ascii(first['loc'])[:200]}: {first['msg']}"}, 422)

    @app.exception_handler(DisticlError)
    async def unbilled(_: Request, __: DisticlError) -> JSONResponse:
        return JSONResponse({"detail": "the site cannot write its ledger"}, 503)

    @app.get("/info")
    async def info() -> wire.Info:
        """The protocol version, the encoder, the labels, and what the site shares."""
        return about

    @app.post("/ledger")
    def account(audit: wire.Audit, request: Request) -> wire.Account:
        """What this token has been billed."""
        party = request.scope["party"]
        requests = ledger.bills(party, audit.request_ids)
        return wire.Account(total=ledger.total(party), requests=requests, privacy=ledger.spent())

    return app


def create_statistics_app(
    about: wire.Info, sums: wire.Sums, tokens: Sequence[str], ledger: LedgerFile, most_bytes: int
) -> FastAPI:
    """It is given no rows, so it can send none."""
    app, message = _common(about, tokens, ledger, most_bytes), sums.model_dump_json()

    @app.get("/statistics", response_model=wire.Sums)
    async def statistics() -> Response:
        """The sums for `ridge`. Every request gets the same."""
        return Response(message, media_type="application/json")

    async def refuse() -> None:
        raise HTTPException(403, "this site shares statistics alone")

    for method, route in [("GET", "/summary"), ("POST", "/distances"), ("POST", "/examples")]:
        app.add_api_route(route, refuse, methods=[method], include_in_schema=False)
    return app


def create_app(site: Site, tokens: Sequence[str], ledger: LedgerFile, quota: wire.Bill) -> FastAPI:
    app = _common(site.info, tokens, ledger, site.limits.request_bytes)

    async def respond(kind: wire.Kind, search: wire.Search, request: Request) -> Response:
        work = partial(answer, kind, search, request.scope["party"])
        small = len(search.budgets) * max(site.size, 1000) <= _INLINE_PAIRS
        found = work() if small else await run_in_threadpool(work)
        return Response(found.model_dump_json(), media_type="application/json")

    def answer(kind: wire.Kind, search: wire.Search, party: str) -> wire.Found:
        if search.revision not in (None, site.info.revision):
            raise HTTPException(412, "this site uses another encoder")
        try:
            queries = wire.decode_vectors(search.queries, len(search.budgets))
        except ValueError:
            raise HTTPException(422, "queries: expected one vector per budget, in base64") from None
        if not site.accepts(queries):
            raise HTTPException(422, "queries: these are not vectors of this site's encoder")
        found = site.search(kind, queries, np.array(search.budgets))
        bill = wire.Bill(**{str(kind): sum(map(len, found.distances))})
        digest = fingerprint(site.version, kind, search.queries, str(search.budgets))
        try:
            ledger.charge(party, search.request_id, bill, digest, quota)
        except QuotaError as error:
            raise HTTPException(429, str(error)) from None
        except ReusedIdError:
            raise HTTPException(409, "this request id was used for another request") from None
        return found

    @app.get("/summary")
    def summary() -> wire.Published:
        """Counts, and the moments of groups of embeddings. It is free, and holds no example."""
        return site.published

    @app.post("/distances", response_model=wire.Found)
    async def distances(search: wire.Search, request: Request) -> Response:
        """The distances of each query's nearest examples, up to the site's limit."""
        return await respond("distances", search, request)

    @app.post("/examples", response_model=wire.Found)
    async def examples(search: wire.Search, request: Request) -> Response:
        """Each query's nearest examples, up to the site's limit."""
        return await respond("examples", search, request)

    @app.get("/statistics")
    def statistics() -> wire.Sums:
        """Always refused: only a site that shares statistics offers them."""
        raise HTTPException(403, "this site shares examples, not statistics")

    return app
