"""The types of a saga as it is written, once `schema.py` has passed it.

These are plain dicts, which the journal stores as they are. Any text may hold placeholders.
"""

from decimal import Decimal
from typing import Literal, TypedDict

from sagactl.core.values.json_types import Fields, Value

Duration = str | int | float | Decimal
# None leaves out a header that `defaults` sets.
Headers = dict[str, str | None]


class PaginateSpec(TypedDict, total=False):
    next: str
    items: str
    param: str
    max_pages: int


class HttpSpec(TypedDict, total=False):
    url: str
    method: str
    headers: Headers
    query: Fields
    json: Value
    form: Fields
    body: str
    body_file: str
    multipart: Fields
    save_to: str
    overwrite: bool
    paginate: PaginateSpec
    # None leaves out the one that `defaults` sets.
    auth: dict[str, str] | None
    tls: dict[str, str]


class PublishSpec(TypedDict, total=False):
    event: str
    data: Fields | str
    correlation: str


class RetrySpec(TypedDict, total=False):
    attempts: int
    backoff: Duration
    factor: int | Decimal
    max_backoff: Duration


class PollSpec(TypedDict, total=False):
    until: str
    every: Duration
    timeout: Duration


class ApprovalSpec(TypedDict, total=False):
    prompt: str
    timeout: Duration
    # A JSON Schema for each.
    inputs: dict[str, Fields]


class Settings(TypedDict, total=False):
    """What both an action and a saga's `defaults` may say."""

    timeout: Duration
    retry: RetrySpec
    idempotent: bool
    atomic: bool
    env: dict[str, str]
    cwd: str


class Defaults(Settings, total=False):
    settle: Duration
    compensation_retry: RetrySpec
    headers: Headers
    auth: dict[str, str]
    ssh: dict[str, str]


class ActionSpec(Settings, total=False):
    """A step's action, a compensation, a probe, or the source of a secret."""

    # A kind needs a key here only if code outside its own module reads it.
    http: HttpSpec
    publish: PublishSpec
    ssh: dict[str, str]
    file: Fields

    host: str
    sudo: str | bool
    # Never in a file: where it runs and as whom, from its own keys and those around it.
    remote: dict[str, str]

    ok: list[int]
    refused: list[int]
    sensitive: bool
    stdin: str
    expect: str
    poll: PollSpec
    when: str
    # Only in a probe or a snapshot.
    absent: str
    # Only in a snapshot, or the source of a secret.
    value: str
    # Only in the source of a secret.
    ttl: Duration


# Python's keywords cannot be the names of fields in a class.
_StepKeywords = TypedDict(
    "_StepKeywords", {"with": Fields, "assert": str, "finally": list["StepSpec"]}, total=False
)


class StepSpec(ActionSpec, _StepKeywords, total=False):
    id: str
    compensate: ActionSpec | list[ActionSpec] | Literal["none", "restore"]
    compensation_retry: RetrySpec
    probe: ActionSpec
    snapshot: ActionSpec
    if_exists: str
    settle: Duration
    steps: list["StepSpec"]
    parallel: list["StepSpec"]
    saga: str
    sleep: Duration | dict[str, str]
    approval: ApprovalSpec
    foreach: str | list[Value]
    on_change: ActionSpec
    concurrency: int | str
    max_failures: int | str
    pivot: bool
    on_failure: str
    on_stuck: str


class BreakerSpec(TypedDict, total=False):
    failures: int
    cooldown: Duration


class LimitsSpec(TypedDict, total=False):
    concurrency: int
    breaker: BreakerSpec | bool


_SagaKeywords = TypedDict("_SagaKeywords", {"finally": list[StepSpec]}, total=False)


class Saga(_SagaKeywords, total=False):
    name: str
    # A JSON Schema for each.
    inputs: dict[str, Fields]
    # None stands for the environment.
    secrets: list[str] | dict[str, ActionSpec | None]
    defaults: Defaults
    # They are written out and removed as the file is loaded.
    vars: Fields
    trigger: dict[str, str]
    steps: list[StepSpec]
    outputs: Fields
    expect: str
    on_failure: str
    escalate: list[StepSpec]
    deadline: Duration
    limits: LimitsSpec
    key: str
    lock: str
    path: list[str]
    # Never in a file: the options that left some of its steps out.
    choice: str
