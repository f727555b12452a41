"""`sagactl dashboard`."""

from contextlib import suppress
from typing import Annotated

import typer

from sagactl.cli.options import Journal, Location
from sagactl.cli.terminal import ERR, OUT
from sagactl.errors import UsageError

# SAGA, on a telephone's keys.
_DEFAULT_PORT = 7242


def dashboard(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The port, or 0 for any free one.")
    ] = _DEFAULT_PORT,
    journal: Journal = None,
) -> None:
    """
    \b
    Examples:
      sagactl dashboard
      sagactl dashboard --port 0 --journal ci.db
    """
    try:
        from sagactl.web.access import new_token
        from sagactl.web.app import create_app
        from sagactl.web.server import listen, serve
    except ModuleNotFoundError as error:
        raise UsageError(
            f"the dashboard needs {error.name}; install sagactl with its extra, sagactl[dashboard]"
        ) from None

    location = Location(journal)
    # A file that is no journal is better refused here than on every page.
    location.reader().close()
    with listen(port) as listener, suppress(KeyboardInterrupt):
        token = new_token()
        # A browser sends what follows the # to nobody.
        OUT.say("http://{}:{}/#token={}".format(*listener.getsockname(), token))
        ERR.say((f"Showing {location.path}; Ctrl-C stops.", "dim"))
        serve(create_app(location.reader, location.path, location.full_option, token), listener)
