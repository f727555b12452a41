"""Has the real actions judge what a simulated service or command did."""

import json
from types import SimpleNamespace
from unittest.mock import patch

from sagactl.actions.command import outcomes as command_outcomes
from sagactl.actions.http import attempt as http
from sagactl.actions.http.replies import Reply
from sagactl.core.outcomes import Ending
from sagactl.secrets.masking.vault import Vault

_NO_SECRETS = Vault({})


def run_to_end(coroutine):
    """Nothing in a simulation suspends, so no event loop is needed."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("the coroutine awaited something other than its host")


class _Client(http.Http):
    def __init__(self, serve):
        super().__init__()
        self._serve = serve

    def _transport(self, *settings):
        return self

    async def send(self, request):
        status, body, *headers = self._serve(request)
        return Reply(status, dict(*headers), json.dumps(body).encode(), None)


def exchange(call, spec, serve, takes_s=0.0):
    """`serve(request)` gives a status, a body and maybe headers, or raises like a transport."""
    attempt = _Client(serve).attempt(call, spec, _NO_SECRETS)
    if not takes_s:
        return run_to_end(attempt)
    clock = SimpleNamespace(monotonic=iter((0.0, takes_s)).__next__)
    with patch.object(http, "time", clock):
        return run_to_end(attempt)


def exit_of(call, code, is_past_a_change=False, stdout=""):
    """`code` is None if the command timed out."""
    result = {"exit_code": code, "stdout": stdout, "stderr": ""}
    outcome = command_outcomes.judge(call, result, code is None, _NO_SECRETS)
    # Bash's notes on how far a script got have tests of their own, so here its text must tell.
    is_read = is_past_a_change and call.action.watched_script and outcome.ending is Ending.FAILED
    return command_outcomes.by_progress(call, outcome, "") if is_read else outcome
