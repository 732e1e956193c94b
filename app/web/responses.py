"""The headers of all that a browser may show."""

NOTHING_ELSE = "default-src 'none'; base-uri 'none'"


def locked_down(allowed: str = "form-action 'none'") -> dict[str, str]:
    """`allowed` holds the directives for the little that the content may load or do."""
    return {
        "Content-Security-Policy": f"{NOTHING_ELSE}; frame-ancestors 'none'; {allowed}",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-store",
    }
