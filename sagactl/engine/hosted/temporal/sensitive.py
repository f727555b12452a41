"""Decrypts sensitive results for the machine, and encrypts the events that the machine makes.

The history holds such data masked, beside its ciphertext, so that a reader needs no key.
"""

from collections.abc import Mapping
from typing import cast

from msgspec.structs import replace

from sagactl.core.event_data import Result
from sagactl.core.events import Event
from sagactl.core.notices import Ended, Notice, Resolve
from sagactl.engine.hosted import encryption
from sagactl.secrets.masking.tokens import shown, token_for
from sagactl.secrets.masking.vault import Secrets, Vault
from sagactl.spec.definition import Definition

# The fields of an event that no later step depends on, and that can be masked for good.
_ONLY_SHOWN = ("error", "prompt", "note", "request", "origin")


class SensitiveCodec:
    def __init__(self, definition: Definition, inputs: str) -> None:
        # The vault needs no secret, since a workflow sees only their tokens.
        self._vault = Vault({})
        if definition.text_if_it_has_snapshots:
            self._vault.expect_readings(definition.text_if_it_has_snapshots, inputs)
        self.tokens = Secrets({name: token_for(name) for name in definition.secrets})
        self.tokens.vault = self._vault
        # By `id`: each result given to the machine, and its form in the history.
        self._stored: dict[int, tuple[object, Mapping[str, object]]] = {}

    def decode(self, event: Event) -> Event:
        event = encryption.decrypted_event(event, self._vault)
        self._vault.seal_event(event)  # This is how the vault learns a sensitive result.
        return event

    def decode_notice(self, notice: Notice) -> Notice:
        if isinstance(notice, Ended) and notice.outcome.result:
            outcome = replace(notice.outcome, result=self._exact(notice.outcome.result))
            return replace(notice, outcome=outcome)
        if isinstance(notice, Resolve) and notice.result:
            return replace(notice, result=self._exact(notice.result))
        return notice

    def _exact(self, stored: Mapping[str, object]) -> Result:
        exact = encryption.decrypted(dict(stored), self._vault)
        self._stored[id(exact)] = exact, stored
        return cast("Result", exact)

    def encode(self, events: list[Event]) -> list[Event]:
        keys, encoded = encryption.read_keys(), []
        for event in events:
            # Taken first, or sealing would list them in a result that must keep its stored form.
            derived = self._vault.take_unlisted()
            masked = shown(self._vault.seal_event(event).data)
            exact = dict(event.data)
            if "result" in exact:
                _, stored = self._stored.pop(id(exact["result"]), (None, exact["result"]))
                exact["result"] = masked["result"] = stored
            if "result" in exact.get("request", ()):
                masked["request"] = masked["request"] | {"result": None}
            if keys:
                masked = encryption.encrypted(keys, exact, masked, derived)
            else:
                # Only a run of the first release gets any sensitive result without a key.
                masked = exact | {name: masked[name] for name in _ONLY_SHOWN if name in exact}
            encoded.append(replace(event, data=masked))
        return encoded
