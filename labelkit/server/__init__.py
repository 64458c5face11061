"""The local server of `labelkit review`.

The server process runs `serving`, `guard` and `app` for HTTP, and `session` and `review` for the state. A worker
process runs `fitting` and `snapshot_builder`, and returns the plain data of `snapshot`.

No request for the next item waits for the worker: the page holds `snapshot_builder.QUEUE_LENGTH` items of the latest
fit, and skips those that were decided since.
"""
