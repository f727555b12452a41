import asyncio
import os

import pytest

from sagactl.actions.ssh.routes import Routes
from sagactl.core.rendered import Remote


@pytest.mark.slow
def test_closing_a_connection_that_is_just_ending_opens_no_other(sshd):
    """The routes of several users share one connection, and each asks for its end."""

    async def main():
        routes, asked = Routes(), asyncio.Event()
        route = routes.to(Remote("web", config=str(sshd.client_config)), os.environ)
        route._socket = f"{routes._folder}/ending"

        def hang_up(_, writer):
            asked.set()
            writer.close()

        async with await asyncio.start_unix_server(hang_up, route._socket):
            await asyncio.wait_for(routes.close(), 10)
        assert asked.is_set()

    asyncio.run(main())
