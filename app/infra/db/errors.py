"""The errors of the database: which ones pass, which mean a full disk, and which stop a start."""

from sqlalchemy.exc import DBAPIError, InternalError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from app.errors import CannotStart

# The errors that may pass if one waits. PostgreSQL's standby refuses a write with an InternalError.
DATABASE_UNAVAILABLE = (OperationalError, InternalError, PoolTimeout)


def is_database_full(error: BaseException) -> bool:
    cause = getattr(error, "orig", None)
    return (
        getattr(cause, "sqlite_errorname", None) == "SQLITE_FULL" or getattr(cause, "sqlstate", "") == "53100"
    )


def cannot_start(error: DBAPIError) -> CannotStart:
    """Return the one-line refusal for a database that can't be opened or migrated."""
    cause = str(error.orig).partition("\n")[0]
    remedy = (
        "To create or upgrade its tables, the role needs CREATE on the database and on the schema public."
        if getattr(error.orig, "sqlstate", None) == "42501"
        else "Check LEAFPATH_DATABASE_URL."
    )
    return CannotStart(f"Can't use the database: {cause}. {remedy}")
