"""`publish`: one event, for the broker."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING
from urllib.parse import quote

from sagactl.core.calls import Call
from sagactl.core.outcomes import Outcome
from sagactl.core.plan import ExpressionError, Names, Placeholder
from sagactl.core.rendered import Publication
from sagactl.core.values.json_types import Fields
from sagactl.secrets.masking.vault import Vault
from sagactl.spec.checking.schema_parts import EVENT, WORDS, about, record
from sagactl.spec.kinds.base import ActionKind, Sender, Surroundings, detail_lines
from sagactl.spec.language.templates import OPENING, data_template, text_template
from sagactl.spec.problems import Finding, Path
from sagactl.spec.saga import ActionSpec, PublishSpec

if TYPE_CHECKING:
    from sagactl.actions.command.attempt import Commands

_BODY = record(
    {
        "event": about("The event's name.", EVENT),
        "data": about("The inputs of whoever it starts.", {"type": ["object", "string"]}),
        "correlation": about("The correlation id; the run's own by default.", WORDS),
    },
    "event",
    hint="write it as {event: …}",
)


class Publish(ActionKind[PublishSpec, Publication]):
    key = "publish"
    schema = about("Publishes an event, and keeps trying until the broker confirms it.", _BODY)
    result_fields = ("event", "id", "sequence")
    # The journal needs no outbox table: the step is retried until the broker confirms it.
    never_gives_up = True

    def check(self, action: ActionSpec, path: Path, around: Surroundings) -> Iterator[Finding]:
        for key in action.keys() & {"ok", "refused", "sensitive", "poll"}:
            yield Finding((*path, key), f"'{key}' does nothing with 'publish'", at_key=True)
        data = self.body(action).get("data")
        if isinstance(data, str) and not data.strip().startswith(OPENING):
            message = "'data' must be a mapping, or one placeholder"
            yield Finding((*path, "publish", "data"), message)

    def template(self, action: ActionSpec, around: Surroundings) -> Callable[[Names], Publication]:
        publish = self.body(action)
        data = data_template(publish.get("data", {}))
        correlation = text_template(publish.get("correlation", "${{ run.correlation_id }}"))
        source = f"/sagactl/{quote(around.saga['name'], safe='', errors='replace')}"

        def render(names: Names) -> Publication:
            if not isinstance(value := data(names), dict | Placeholder):
                raise ExpressionError("the event's data must be a mapping")
            return Publication(publish["event"], value, correlation(names), source)

        return render

    def preview(self, request: Publication) -> Fields:
        return {"event": request.event, "data": request.data}

    def lines(self, preview: Fields) -> list[str]:
        return [f"publish {preview['event']}", *detail_lines(preview, "data")]

    def sender(self, commands: "Commands") -> Sender[Publication]:
        assert commands.broker is not None  # No run that publishes starts without one.
        return _Publisher(commands.broker)

    def is_safe_to_repeat(self, around: Surroundings, is_undone_by_key: bool) -> bool:
        # Every try is the same event, with the same id.
        return True


class _Publisher:
    def __init__(self, url: str) -> None:
        from sagactl.actions.nats.broker import Broker

        self._broker = Broker(url)

    async def attempt(self, call: Call, event: Publication, vault: Vault, _: object) -> Outcome:
        from sagactl.actions.nats.attempt import publish

        return await publish(self._broker, call, event, vault)

    async def close(self) -> None:
        await self._broker.close()
