"""Errors that are the user's to fix. The command line prints them without a traceback."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches

FULL_DISK = "the disk is full, or your quota on it is"


class LyakitError(Exception):
    """Bad input. The message names the cause and the remedy."""


class NoLineError(LyakitError):
    """The spectrum shows no emission line where one was sought."""


class NoResolutionError(LyakitError):
    """The spectrum's resolution is needed, and is not known."""


def cause_of(error: Exception) -> str:
    """What went wrong with a file, in the system's words or in plainer ones."""
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return FULL_DISK
    return str(getattr(error, "strerror", None) or error)


def not_installed(work: str, package: str | None) -> LyakitError:
    """The error for a dependency that is left out where it has no release."""
    return LyakitError(
        f"{work} needs {package}, which is not installed. It has no release for some machines, "
        "such as Intel Macs. Do this step on another machine; fitting works without it."
    )


def unknown_name(kind: str, name: str, known: Iterable[str]) -> LyakitError:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    choices = sorted(known)
    nearest = get_close_matches(str(name), choices, n=1) or [x for x in choices if str(name) in x]
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return LyakitError(f"Unknown {kind} {name!r}.{hint} Available: {', '.join(choices) or 'none'}.")
