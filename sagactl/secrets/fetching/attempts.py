"""Makes an attempt for a saga with fetched secrets, and keeps their values out of its outcome."""

import asyncio
import os
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from sagactl.actions.command.attempt import HELD_UP, Commands, OnOutput
from sagactl.actions.command.invocation import path_of
from sagactl.actions.command.outcomes import WITHHELD, unasked
from sagactl.actions.results import last_line, not_started
from sagactl.core.calls import Call, Role
from sagactl.core.event_data import STREAMS, Result
from sagactl.core.outcomes import LOST, Again, Effect, Ending, Outcome
from sagactl.core.plan import ExpressionError, Source
from sagactl.core.rendered import Command, HttpRequest
from sagactl.secrets.fetching.commands import run_piped
from sagactl.secrets.fetching.recall import Recall
from sagactl.secrets.fetching.rendering import (
    CallSecrets,
    Fetch,
    FetchError,
    NeededError,
    request_of,
    source_request,
)
from sagactl.secrets.masking.derived import texts_of
from sagactl.secrets.masking.marks import Fetched
from sagactl.secrets.masking.searched_texts import sensitive_values
from sagactl.secrets.masking.spellings import check_of
from sagactl.secrets.masking.vault import Vault

T = TypeVar("T")
Send = Callable[[Call, Any, Vault, OnOutput | None], Awaitable[Outcome]]

_MAX_VALUE_CHARS = 64 * 2**10
_MAY_BE_STALE = "it may hold a value that a secret had when the command started"
_UNMASKABLE = (
    "it may hold the value of secret {0} that an earlier process sent, and this one cannot "
    "fetch; if {0} is a token that expires, give its source a `ttl`"
)
# A repeated header's values are joined with commas, which a cookie's date also has.
_COOKIE = re.compile(r"(?:^|,)\s*([^\s=;,]+)=([^;,]*)")


class Credentials:
    def __init__(self, commands: Commands, send: Send) -> None:
        self._commands, self._send = commands, send
        self._fetched = Fetched()
        self._fetches: dict[str, Fetch] = {}
        self._recalled: WeakKeyDictionary[Vault, Recall] = WeakKeyDictionary()

    async def attempt(self, call: Call, vault: Vault, on_output: OnOutput | None) -> Outcome:
        vault.fetched = self._fetched
        secrets = CallSecrets(call, vault)
        if (recall := self._recalled.get(vault)) is None:
            recall = Recall(self._obtain, self._fetched, self._commands.takes_turns)
            self._recalled[vault] = recall
        if unmaskable := await recall.catch_up(secrets):
            on_output = None
        try:
            if call.adopted:
                outcome = await self._adopt(secrets, on_output)
            else:
                outcome = await self._exchange(call, secrets, request_of, on_output)
        except ExpressionError as error:
            outcome = not_started(str(error))
        except FetchError as error:
            ending = Ending.UNAVAILABLE if error.may_pass else Ending.UNBUILT
            outcome = Outcome(ending, error=str(error))
        handed, gaps = self._handed_over(secrets), (outcome.result or {}).get("incomplete", {})
        if call.adopted and WITHHELD in gaps.values():
            # The command got other values than these, and no process can tell which.
            handed = dict.fromkeys(handed, "")
            recall.note_unmaskable(handed.items(), secrets)
        if unmaskable:
            outcome = _without_output(outcome, _UNMASKABLE.format(unmaskable))
            handed[unmaskable] = ""  # The attempt that showed this may be retried, and forgotten.
        result = vault.withhold(outcome.result, is_from_outside=True)
        if result is not None and handed:
            result["handed"] = handed
        return replace(outcome, result=result, error=vault.withhold(outcome.error))

    def _handed_over(self, secrets: CallSecrets) -> dict[str, str]:
        """The secrets that the service or command may store, unlike one that is only a login."""
        request, named = secrets.request, set[str]()
        if isinstance(request, HttpRequest):
            request = request.url, request.query, request.payload
        elif isinstance(request, Command):
            named = request.words()
        found = self._fetched.found_in("\0".join(texts_of(request, with_keys=True)))
        named.update(map(self._fetched.name_of, found))
        return {n: check_of(n, text) for n, (text, _) in secrets.obtained.items() if n in named}

    async def close(self) -> None:
        tasks = [fetch.task for fetch in self._fetches.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _adopt(self, secrets: CallSecrets, on_output: OnOutput | None) -> Outcome:
        call, vault = secrets.call, secrets.vault
        if not call.action.is_command:
            return LOST
        if call.action.is_remote:
            try:
                request = await self._rendered(request_of, secrets)
            except (FetchError, ExpressionError) as error:
                return unasked(str(error))
            return await self._send(call, request, vault.giving(secrets.at_hand), on_output)
        if await self._fetch_for_adopted(secrets):
            # It withholds the output itself, if a value is not the one that the command got.
            return await self._commands.adopt(call, vault.giving(secrets.at_hand), on_output)
        return _without_output(await self._commands.adopt(call, vault, None), _MAY_BE_STALE)

    async def _fetch_for_adopted(self, secrets: CallSecrets) -> bool:
        """Whether an adopted command's secrets were fetched, to compare with those that it got."""
        with suppress(NeededError, ExpressionError):
            request_of(secrets)
            return True
        if self._commands.spool(secrets.call).can_be_masked(secrets.vault.secrets):
            return False  # It was given more than these, so the first release started it.
        with suppress(FetchError, ExpressionError):
            await self._rendered(request_of, secrets)
            return True
        return False

    async def _exchange(
        self,
        call: Call,
        secrets: CallSecrets,
        render: Callable[[CallSecrets], object],
        on_output: OnOutput | None,
    ) -> Outcome:
        async def renewed() -> Any:
            for _, fetch in secrets.obtained.values():
                self._discard(fetch)
            secrets.obtained.clear()
            return await self._rendered(render, secrets)

        request = await self._rendered(render, secrets)
        for may_renew in (True, False):
            # A fetch takes time, in which the run may have passed to another process.
            if not self._commands.holds_lease():
                return HELD_UP
            if isinstance(request, HttpRequest) and request.paging and secrets.obtained:
                # Only the page that was refused is asked for again.
                request, may_renew = request._replace(renewed=renewed), False
            vault = secrets.vault.giving(secrets.at_hand)
            outcome = await self._send(call, request, vault, on_output)
            is_401 = outcome.effect is Effect.NONE and (outcome.result or {}).get("status") == 401
            if not (may_renew and is_401 and secrets.obtained):
                break
            request = await renewed()
        return outcome

    def _discard(self, fetch: Fetch) -> None:
        # Another call may have been refused too, and have replaced it already.
        if self._fetches.get(fetch.key) is fetch:
            del self._fetches[fetch.key]

    async def _rendered(self, render: Callable[[CallSecrets], T], secrets: CallSecrets) -> T:
        while True:
            try:
                return render(secrets)
            except NeededError as needed:
                name, *advice = needed.args
            try:
                secrets.obtained[name] = await self._obtain(name, secrets)
            except (ExpressionError, ValueError, FetchError) as error:
                why = secrets.vault.mask(str(error))
                message = "; ".join([f"cannot fetch secret {name}: {why}", *advice])
                may_pass = error.may_pass if isinstance(error, FetchError) else True
                raise FetchError(message, may_pass) from None

    async def _obtain(self, name: str, user: CallSecrets) -> tuple[str, Fetch]:
        source, secrets = user.sources[name], user.afresh()
        request = await self._rendered(partial(source_request, source), secrets)
        if isinstance(request, Command):
            request = request._replace(env=self._environment(request, secrets))
        key = repr(request)
        # A user name and a password from one source must come from one answer.
        fetch = next((own for _, own in user.obtained.values() if own.key == key), None)
        if fetch is None:
            fetch = self._fetches.get(key)
            if fetch is None or fetch.has_expired(source, secrets.names):
                fetch = self._fetches[key] = self._start(key, request, source, secrets)
        result = await asyncio.shield(fetch.task)
        try:
            value = await self._rendered(partial(_value, source, result), user.afresh())
            text = _as_secret(value)
            fetch.has_expired(source, secrets.names)  # A `ttl` that has no value fails now.
        except (ExpressionError, ValueError) as error:
            self._discard(fetch)
            why = _vault_with_answer(result, user.vault).mask(str(error))
            raise FetchError(why, source.action.idempotent) from None
        self._fetched.add(name, text)
        return text, fetch

    def _start(self, key: str, request: object, source: Source, secrets: CallSecrets) -> Fetch:
        if isinstance(request, Command):
            task = asyncio.create_task(_run(request, source, secrets.vault))
        else:
            task = asyncio.create_task(self._ask(source, secrets))
        # Every call that waited for it may have been cancelled by the time it fails.
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return Fetch(key, task, time.time())

    async def _ask(self, source: Source, secrets: CallSecrets) -> Result:
        # Under the step's key, a service could answer with the token that it gave before.
        key, action = os.urandom(16).hex(), source.action
        call = replace(
            secrets.call,
            role=Role.FORWARD,
            action=action,
            key=key,
            forward_key=key,
            timeout_s=action.timeout_s,
            in_doubt=False,
        )
        outcome = await self._exchange(call, secrets, partial(source_request, source), None)
        if outcome.effect is not Effect.APPLIED or outcome.result is None:
            is_safe = outcome.effect is Effect.NONE or action.idempotent
            may_pass = is_safe and outcome.again in (Again.ON_RETRY, Again.FOR_FREE)
            raise FetchError(outcome.error, may_pass)
        cookies = dict(_COOKIE.findall(outcome.result["headers"].get("set-cookie", "")))
        return cast(Result, {**outcome.result, "cookies": cookies})

    def _environment(self, command: Command, secrets: CallSecrets) -> dict[str, str]:
        env = {
            **self._commands.environment_of(secrets.call.run.run_id),
            **secrets.vault.secrets,
            **command.inputs,
            "PWD": command.cwd,
            **command.env,
        }
        return env | path_of(command, env)


async def _run(command: Command, source: Source, vault: Vault) -> Result:
    result = await run_piped(command, source.action.timeout_s)
    if (code := result["exit_code"]) and code not in source.action.ok:
        said = last_line(str(result["stderr"]).strip(), _vault_with_answer(result, vault))
        raise FetchError(f"exit {code}{said}", source.action.idempotent)
    return result


def _value(source: Source, result: Result, secrets: CallSecrets) -> object:
    try:
        return source.value(secrets.names.for_source(result))
    except (ExpressionError, ValueError) as error:
        raise ValueError(f"in `value`: {error}") from None


def _as_secret(value: object) -> str:
    if type(value) not in (str, int):
        raise ValueError("its value is not text; pick a part of the result with `value`")
    text = str(value).rstrip("\r\n")
    if not text.strip():
        raise ValueError("its value is empty")
    if len(text) > _MAX_VALUE_CHARS or "\0" in text:
        raise ValueError("its value is over the limit of 64 KiB, or holds a NUL")
    return text


def _vault_with_answer(result: Result, vault: Vault) -> Vault:
    """Masks an error about a fetch, whose answer may hold a secret though none was taken."""
    answer = str(result.get("text", result.get("stdout", "")))[:_MAX_VALUE_CHARS]
    wider = Vault({**vault.secrets, "": answer} if answer.strip() else vault.secrets)
    wider.fetched = vault.fetched
    for part in sensitive_values({**result, "text": answer}):
        wider.add_sensitive(part)
    return wider


def _without_output(outcome: Outcome, why: str) -> Outcome:
    if outcome.result is None:
        return outcome
    result = outcome.result.copy()
    fields = [name for name in (*STREAMS, "text", "headers") if result.get(name)]
    if not fields:
        return outcome
    result |= cast(Result, {name: {} if name == "headers" else "" for name in fields})
    result["incomplete"] = dict.fromkeys(fields, why)
    # After the colon, an error quotes the output.
    return replace(outcome, result=result, error=outcome.error and outcome.error.partition(":")[0])
