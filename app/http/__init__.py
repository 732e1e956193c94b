"""What the routes of every feature share.

A request passes `server`, then `middleware`, then either `fast_path` or FastAPI, and then its route's guard.

- `routing`: that guard, which checks the key and applies `body_limits` and `heavy_requests`.
- `idempotency`: the header with which a request that creates something is safe to repeat.
- `openapi`: the shape of the OpenAPI document.
- `services`: the long-lived objects that routes use.
- `problems`, `unmatched`: error responses.
- `json_tokens`, `chunked_json`: quick scanning and parsing of large JSON bodies.
- `health`, `metrics`: the health checks, and the request counters.
"""
