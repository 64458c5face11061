"""The HTTP routes, which report/static/http-store.js calls. Each question has them under its own directory."""

import io
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route

from labelkit.core.errors import InputError
from labelkit.io.formats.images import UnreadableImageError, read_image
from labelkit.report.content import MAX_IMAGE_SIDE_PIXELS, MAX_SMALL_IMAGE_PIXELS
from labelkit.report.page import REPORT_FILE
from labelkit.report.review import serialize_json
from labelkit.server.guard import RequestGuard
from labelkit.server.review import QuestionReview
from labelkit.server.session import ReviewSession

MAX_REQUEST_BYTES = 1_000_000
MAX_ENTRIES_PER_REQUEST = 200


def create_app(session: ReviewSession, token: str, port: int) -> Starlette:
    """Create the application that serves `session` under the path `token`, for a server on `port`."""
    routes = [
        Route("/", get_page),
        Route(f"/{REPORT_FILE}", get_page),
        Route("/images/{image_id}", get_image),
        Route("/api/state", get_state),
        Route("/api/decisions", search_decisions),
        Route("/api/decisions", post_decision, methods=["POST"]),
        Route("/api/entries", post_entries, methods=["POST"]),
    ]
    question_routes = [
        Route(f"/{{directory}}{each.path}", each.endpoint, methods=each.methods) for each in routes
    ]
    app = Starlette(
        routes=[Mount(f"/{token}", routes=[*question_routes, *routes])],  # a question may be named "images"
        middleware=[Middleware(RequestGuard, token=token, port=port)],
        exception_handlers={InputError: _report_input_error},
        max_body_size=MAX_REQUEST_BYTES,
    )
    app.state.session = session
    return app


async def get_page(request: Request) -> Response:
    """Return the report of the latest fit."""
    if (page := _get_session(request).pages.get(request.path_params.get("directory", ""))) is None:
        raise HTTPException(404)
    return HTMLResponse(page.encode(errors="replace"))


async def get_image(request: Request) -> Response:
    """Return an item's image. It is decoded and encoded again, so no other kind of file can be served."""
    if (path := _get_session(request).images.get(request.path_params["image_id"])) is None:
        raise HTTPException(404)
    try:
        content, media_type = await run_in_threadpool(_encode_image, path)
    except UnreadableImageError as error:
        raise HTTPException(404, f"The image is missing or {error}.") from error
    return Response(content, media_type=media_type, headers={"Cache-Control": "private, max-age=3600"})


async def get_state(request: Request) -> Response:
    """Return the status; also the queue and the decisions, unless the query names their current versions."""
    session, review = _get_session(request), _get_review(request)
    session.log.refresh()
    state: dict[str, Any] = {
        "fitCount": session.fit_count,
        "revision": session.log.revision,
        "status": review.snapshot.figures
        | {
            "isRefitting": session.is_refitting,
            "errorRateHistory": review.error_rate_history,
            "problems": session.problems,
        },
    }
    if is_refitted := request.query_params.get("fitCount") != str(session.fit_count):
        state["queue"] = review.snapshot.queue
    if is_refitted or request.query_params.get("revision") != str(session.log.revision):
        state["decisions"] = [(item, *row) for item, row in review.get_decisions().items()]
    return _build_json_response(state)


async def search_decisions(request: Request) -> Response:
    """Return the decided items that match the parameter `query`."""
    return _build_json_response(_get_review(request).search_decisions(request.query_params.get("query", "")))


async def post_decision(request: Request) -> Response:
    """Save a decision, and respond with its `label` and `draw` once it is on disk."""
    match await _read_json(request):
        case {"item": str(item), "label": str() | None as label, "isDraw": bool(is_draw)}:
            session = _get_session(request)
            try:
                decision = session.save_decision(_get_review(request), item, label, is_draw=is_draw)
            except OSError as error:
                raise HTTPException(507, f"Cannot write to {session.log.path}: {error.strerror}.") from error
            return _build_json_response(
                {"label": decision.label, "draw": decision.draw, "revision": session.log.revision}
            )
    raise InputError(
        "A decision needs the keys item (a string), label (a string or null) and isDraw (a boolean)."
    )


async def post_entries(request: Request) -> Response:
    """Return the entries of the item cells under the key `items`."""
    match await _read_json(request):
        case {"items": list(items)} if len(items) <= MAX_ENTRIES_PER_REQUEST:
            cells = [item for item in items if isinstance(item, str)]
            return _build_json_response(await _get_session(request).load_entries(_get_review(request), cells))
    raise InputError(f"The request needs the key items, with at most {MAX_ENTRIES_PER_REQUEST} strings.")


def _get_session(request: Request) -> ReviewSession:
    session: ReviewSession = request.app.state.session
    return session


def _get_review(request: Request) -> QuestionReview:
    if (review := _get_session(request).reviews.get(request.path_params.get("directory", ""))) is None:
        raise HTTPException(404)
    return review


async def _read_json(request: Request) -> Any:
    try:
        return await request.json()
    except (ValueError, RecursionError) as error:
        raise InputError("The request's body is not valid JSON.") from error


def _build_json_response(value: Any) -> Response:
    return Response(serialize_json(value).encode(errors="replace"), media_type="application/json")


async def _report_input_error(_: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error).encode(errors="replace"), 422)


def _encode_image(path: Path) -> tuple[bytes, str]:
    image = read_image(path, MAX_IMAGE_SIDE_PIXELS, contrast=True)
    image_format = "png" if max(image.size) <= MAX_SMALL_IMAGE_PIXELS else "jpeg"
    image.save(stream := io.BytesIO(), image_format, quality=90)
    return stream.getvalue(), f"image/{image_format}"
