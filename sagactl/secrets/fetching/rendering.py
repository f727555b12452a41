"""Renders a call with the fetched secrets that it holds, and says which one it needs next."""

import asyncio
import math
import time
from typing import NamedTuple
from urllib.parse import unquote

from sagactl.core.calls import Call
from sagactl.core.event_data import Result
from sagactl.core.plan import ExpressionError, Source
from sagactl.core.rendered import Command
from sagactl.core.values.names import RunNames
from sagactl.core.values.results import View
from sagactl.secrets.masking.derived import texts_of
from sagactl.secrets.masking.marks import marked_in
from sagactl.secrets.masking.vault import Secrets, Vault


class NeededError(BaseException):
    """A template needs a secret that has not been fetched yet. No expression may catch this."""


class FetchError(Exception):
    """Its message is masked."""

    def __init__(self, message: str | None, may_pass: bool) -> None:
        super().__init__(message)
        self.may_pass = may_pass


class Fetch(NamedTuple):
    # The source as it was rendered. Runs and secrets that agree on it share the answer.
    key: str
    task: asyncio.Task[Result]
    # By the wall clock, which goes on while a laptop sleeps.
    started_at: float

    def has_expired(self, source: Source, names: RunNames) -> bool:
        task = self.task
        if not task.done():
            return False
        if task.cancelled() or task.exception():
            return True
        try:
            ttl_s = source.ttl_s(names.for_source(task.result())) if source.ttl_s else math.inf
        except (ExpressionError, ValueError) as error:
            raise ValueError(f"in `ttl`: {error}") from None
        return self.started_at + ttl_s <= time.time()


class CallSecrets(View):
    """The secrets of one call. A value that it has obtained is kept, even if that expires."""

    def __init__(self, call: Call, vault: Vault) -> None:
        self.call, self.vault, self.sources = call, vault, call.action.sources or {}
        self.obtained: dict[str, tuple[str, Fetch]] = {}
        # The call as it was last rendered.
        self.request: object = None

    def __getitem__(self, name: str) -> str:
        if name not in self.sources:
            return self.vault.secrets[name]
        if name not in self.obtained:
            raise NeededError(name)
        return self.obtained[name][0]

    @property
    def at_hand(self) -> Secrets:
        fetched = {name: value for name, (value, _) in self.obtained.items()}
        known = Secrets(self.vault.secrets | fetched)
        known.vault = self.vault
        return known

    @property
    def names(self) -> RunNames:
        assert isinstance(self.call.names, RunNames)
        return self.call.names.with_secrets(self, self.vault.reveal)

    def afresh(self) -> "CallSecrets":
        return CallSecrets(self.call, self.vault)


def request_of(secrets: CallSecrets) -> object:
    request = sent = secrets.request = secrets.call.action.render(secrets.names)
    if isinstance(request, Command):
        try:
            # A program may read any variable, as `psql` reads PGPASSWORD, so it gets them all.
            # Another host gets only those that its script names.
            words = request.words() if request.remote else secrets.sources
            request = _with_variables(request, [n for n in secrets.sources if n in words], secrets)
        except NeededError as needed:
            if (name := needed.args[0]) in request.words():
                raise
            advice = f'if this command does not need it, give it `env: {{{name}: ""}}`'
            raise NeededError(name, advice) from None
        sent = _with_named_inputs(request)
    texts = texts_of(sent, with_keys=True)
    for name in (name for text in texts for name in marked_in(unquote(text))):
        if name in secrets.sources and name not in secrets.obtained:
            raise NeededError(name)  # It may have the same value now.
        raise ExpressionError(
            f"it uses a result that held a value of secret {name} which this process cannot put "
            f"back; write secrets.{name} instead, or use only the other parts of that result"
        )
    return request


def source_request(source: Source, secrets: CallSecrets) -> object:
    request = source.action.render(secrets.names.for_source())
    if isinstance(request, Command):
        # If it got every input, no two runs of a batch could share its answer.
        return _with_variables(_with_named_inputs(request), list(source.variables), secrets)
    return request


def _with_variables(command: Command, names: list[str], secrets: CallSecrets) -> Command:
    fetched = {name: secrets[name] for name in names if name not in command.env}
    return command._replace(env=fetched | command.env)


def _with_named_inputs(command: Command) -> Command:
    words = command.words()
    return command._replace(inputs={n: v for n, v in command.inputs.items() if n in words})
