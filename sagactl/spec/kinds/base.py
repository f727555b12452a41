"""What the rest of sagactl asks of a kind of action. Every default is the cautious answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, ClassVar, Generic, Protocol, TypeVar, cast

from msgspec import Struct

from sagactl.core.calls import Call
from sagactl.core.outcomes import Outcome
from sagactl.core.plan import Names
from sagactl.core.values.json_types import Fields, Value
from sagactl.core.values.model import to_readable_json
from sagactl.spec.checking.schema_parts import Schema
from sagactl.spec.default_headers import HomeOrigin
from sagactl.spec.problems import Finding, Path
from sagactl.spec.saga import ActionSpec, Defaults, Saga

if TYPE_CHECKING:
    from sagactl.actions.command.attempt import Commands, OnOutput
    from sagactl.secrets.masking.vault import Vault

# What is written under the kind's key, and what that becomes with its placeholders filled in.
Body = TypeVar("Body")
Rendered = TypeVar("Rendered")
Sent_contra = TypeVar("Sent_contra", contravariant=True)
_PLACE_WORDS = {"host": "ssh", "sudo": "sudo"}


class Surroundings(Struct, frozen=True):
    """Where an action stands."""

    saga: Saga
    # The action itself, or the step that it probes or undoes.
    step: ActionSpec
    folder: str = ""
    home: HomeOrigin | None = None

    @property
    def defaults(self) -> Defaults:
        return self.saga.get("defaults", {})

    def env(self, action: ActionSpec) -> dict[str, str]:
        return self.defaults.get("env", {}) | self.step.get("env", {}) | action.get("env", {})


class Sender(Protocol[Sent_contra]):
    """Makes a kind's attempts for one process, and keeps what they share, such as connections."""

    async def attempt(
        self, call: Call, request: Sent_contra, vault: "Vault", on_output: "OnOutput | None", /
    ) -> Outcome:
        """One try, within `call.timeout_s`. The outcome says whether it took effect."""

    async def close(self) -> None: ...


class ActionKind(ABC, Generic[Body, Rendered]):
    # Its key in a saga file, and the JSON Schema of what is under that key.
    key: ClassVar[str]
    schema: ClassVar[Schema]
    result_fields: ClassVar[tuple[str, ...]]
    # Those whose type is sure, so that `validate` can refuse a comparison that never holds.
    text_fields: ClassVar[tuple[str, ...]] = ()
    number_fields: ClassVar[tuple[str, ...]] = ()
    # The field that holds the whole answer. Only a kind that has one can fetch a secret.
    output_field: ClassVar[str | None] = None

    timeout_s: ClassVar[float] = 30
    # How many tries a step gets if it has no `retry`.
    attempts: ClassVar[int] = 1
    # It is tried until it succeeds, unless its own `retry` says otherwise.
    never_gives_up: ClassVar[bool] = False
    # An answer that comes after the timeout is still listened for, as `settle` says.
    can_settle: ClassVar[bool] = False
    # It runs a process, and takes `env`, `cwd`, `stdin` and `atomic`.
    is_command: ClassVar[bool] = False
    # It takes `host` and `sudo`.
    takes_place: ClassVar[bool] = False
    has_placeholders: ClassVar[bool] = True

    def body(self, action: ActionSpec) -> Body:
        return cast(Body, action.get(self.key))

    def check(self, action: ActionSpec, path: Path, around: Surroundings) -> Iterable[Finding]:
        """What the schema cannot say. Values that the schema refused are missing from the body."""
        return ()

    @abstractmethod
    def template(self, action: ActionSpec, around: Surroundings) -> Callable[[Names], Rendered]: ...

    @abstractmethod
    def preview(self, request: Rendered) -> Fields:
        """The request as `plan --json` shows it."""

    def lines(self, preview: Fields) -> list[str]:
        """The preview as `plan` shows it."""
        return [self.key, *detail_lines(preview, *preview)]

    @abstractmethod
    def sender(self, commands: "Commands") -> Sender[Rendered]:
        """Called before the kind's first attempt, so this is the place to import a library."""

    def fields_of(self, action: ActionSpec) -> tuple[str, ...]:
        """Those of `result_fields` that this action can give."""
        return self.result_fields

    def usual_timeout_s(self, action: ActionSpec) -> float:
        return self.timeout_s

    def is_safe_to_repeat(self, around: Surroundings, is_undone_by_key: bool) -> bool:
        """Of the step in `around`, when it is in doubt and does not say `idempotent` itself."""
        return around.defaults.get("idempotent", False)

    def only_reads(self, action: ActionSpec) -> bool:
        return False

    def needs_folder(self, action: ActionSpec) -> bool:
        """Whether it can be made only where its saga's folder is."""
        return self.is_command

    def origin(self, action: ActionSpec) -> Callable[[Names], str] | None:
        """Gives the server whose bulkhead and breaker it must pass."""
        return None

    def targets(self, undo: ActionSpec, around: Surroundings) -> list[str]:
        """The texts that name all that this undo acts on. None if that is not sure."""
        return []

    def program(self, action: ActionSpec) -> str:
        """Its script or command line, which is searched for variables and for words like `rm`."""
        return ""

    def watched_script(self, action: ActionSpec) -> str:
        """A script whose progress this machine can watch, to tell whether it stopped halfway."""
        return ""


def detail_lines(preview: Fields, *names: str) -> list[str]:
    return [f"  {name}: {to_readable_json(preview[name])}" for name in names if name in preview]


def entry_lines(entries: Value, between: str) -> list[str]:
    pairs = entries.items() if isinstance(entries, dict) else ()
    return [f"  {name}{between}{value}" for name, value in pairs]


def place_lines(preview: Fields, lines: list[str]) -> list[str]:
    """An action's lines, under its host and its user if it has any."""
    words = [f"{word} {preview[key]}" for key, word in _PLACE_WORDS.items() if key in preview]
    if not words:
        return lines
    login = detail_lines(preview, "user", "port", "config", "new_login")
    return [", ".join(words), *login, *(f"  {line}" for line in lines)]
