"""Makes one real attempt in the test's own process, which costs far less than a whole run."""

import asyncio
import random

from sagactl.actions.command.attempt import Commands
from sagactl.core.calls import Call, Role
from sagactl.core.identity import Identity
from sagactl.core.plan import Action, Retry
from sagactl.core.rendered import Command, HttpRequest, Tls
from sagactl.engine.dispatch import Actions
from sagactl.secrets.masking.vault import Vault

RUN = Identity("0123456789ab", "1" * 32)


def attempt(kind, request, folder="", secrets=None, in_doubt=False, role=Role.FORWARD, **options):
    """The options are the action's, `names`, `on_output`, and `meanwhile`, which gets the task."""
    meanwhile, names = options.pop("meanwhile", None), options.pop("names", {})
    on_output, timeout_s = options.pop("on_output", None), options.pop("timeout_s", 30)
    options["is_command"] = isinstance(request, Command)
    action = Action(kind, lambda _: request, timeout_s, Retry(1), idempotent=True, **options)
    # A command's processes are found by their attempt's number and by their key, anywhere on the
    # machine. Tests that run at once must share neither, or one would stop the other's script.
    seq = 1 if kind == "http" else random.SystemRandom().getrandbits(48)
    key = RUN.key("step" if kind == "http" else f"step{seq}", role)
    call = Call(RUN, "step", role, action, names, key, key, 1, seq, timeout_s, in_doubt)

    async def main():
        actions = Actions(Commands(str(folder), None))
        if action.is_command:
            actions.commands.announce(RUN.run_id, seq)
        try:
            task = asyncio.create_task(actions.attempt(call, Vault(secrets or {}), on_output))
            if meanwhile:
                await meanwhile(task)
            return await task
        finally:
            actions.forget(call)
            await actions.close()

    return asyncio.run(main())


def send(url, method="POST", headers=None, query=None, payload=None, tls=None, **options):
    request = HttpRequest(
        method, url, headers or {}, query or {}, payload or {}, None, Tls(**tls or {})
    )
    return attempt("http", request, **options)


def execute(folder, program, env=None, inputs=None, stdin=None, **options):
    command = Command(program, env or {}, inputs or {}, str(folder), stdin)
    return attempt("shell", command, folder, **options)
