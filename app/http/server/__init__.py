"""The HTTP server. Only this package may import uvicorn or httptools.

It relies on their internals, so pyproject.toml pins both. tests/http/test_connections.py checks an upgrade.

- `server`: starts and stops uvicorn.
- `connection`: one connection's parsing, limits and progress. It writes through `transport`.
- `open_connections`: closes stalled connections, and limits their number.
- `proxy`: forwarded headers and the path prefix.
"""
