"""The security headers that the routes of plots, reports and the console share."""

DENY_ALL = "default-src 'none'; base-uri 'none'"


def security_headers(allowed: str = "form-action 'none'") -> dict[str, str]:
    """Return the headers for content that a browser shows. `allowed` has the CSP's exceptions."""
    return {
        "Content-Security-Policy": f"{DENY_ALL}; frame-ancestors 'none'; {allowed}",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-store",
    }
