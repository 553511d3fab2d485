"""What the routes of a site and of the service have in common."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer

from disticl.live.http.guard import Guard
from disticl.live.protocol import Refusal

_REFUSALS = {
    400: "The body cannot be read",
    401: "No valid token",
    413: "The request is too large",
    422: "The request is malformed",
}


def guarded_app(
    title: str, version: int, tokens: Sequence[str], most_bytes: int, refusals: Mapping[int, str]
) -> FastAPI:
    described: dict[int | str, dict[str, Any]] = {
        status: {"model": Refusal, "description": text}
        for status, text in sorted({**_REFUSALS, **refusals}.items())
    }
    app = FastAPI(
        title=title,
        version=str(version),
        docs_url=None,
        redoc_url=None,
        responses=described,
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # for the schema; Guard enforces it
    )
    app.add_middleware(Guard, tokens=tokens, request_bytes=most_bytes)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]  # the default reply quotes the input, which may not be JSON
        return JSONResponse({"detail": f"{ascii(first['loc'])[:200]}: {first['msg']}"}, 422)

    return app
