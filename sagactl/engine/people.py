"""Who is behind this process, as the history names them."""

import os
from contextlib import suppress

# Where sudo, and then CI systems, name the person behind a process.
_USER_VARIABLES = """SUDO_USER GITHUB_TRIGGERING_ACTOR GITHUB_ACTOR GITLAB_USER_LOGIN BUILD_USER_ID
    BUILDKITE_BUILD_CREATOR CIRCLE_USERNAME BUILD_REQUESTEDFOR""".split()
_JOB_VARIABLES = "CI_JOB_URL BUILD_URL BUILDKITE_BUILD_URL CIRCLE_BUILD_URL".split()


def _first_set(names: list[str]) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


def starter() -> str:
    """Whom the history names for a new run, with the CI job if there is one."""
    job = _first_set(_JOB_VARIABLES)
    with suppress(KeyError):
        job = "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}".format_map(
            os.environ
        )
    return f"{who()} in {job}" if job else who()


def who() -> str:
    """Whom the history names for a request."""
    import getpass

    try:
        user = _first_set(_USER_VARIABLES) or getpass.getuser()
    except (KeyError, OSError):
        user = f"uid {os.getuid()}"
    return f"{user}@{os.uname().nodename}"
