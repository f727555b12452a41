"""Connects to Temporal by the SDK's own settings, and turns its errors into one-line messages."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import TemporalError
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode

from sagactl.errors import JournalError, UsageError


def task_queue() -> str:
    return os.environ.get("TEMPORAL_TASK_QUEUE") or "sagactl"


async def connect(address: str) -> Client:
    """The namespace, TLS and API key come from Temporal's own variables and profile file."""
    if not re.fullmatch(r"[^\s/@]+:\d+", address):
        raise UsageError("give Temporal's address as HOST:PORT, such as localhost:7233")
    try:
        config: dict[str, Any] = dict(ClientConfig.load_client_connect_config())
    except (OSError, RuntimeError, ValueError) as error:
        raise UsageError(f"cannot read the settings for Temporal: {error}") from None
    config |= {"target_host": address, "runtime": _runtime()}
    try:
        return await Client.connect(**config)
    except (RuntimeError, ValueError) as error:
        raise JournalError(f"cannot connect to Temporal at {address}: {_gist(error)}") from None


def _runtime() -> Runtime:
    """Left alone, the SDK's core logs to stdout, in the middle of a command's result."""
    to_stderr = LogForwardingConfig(logging.getLogger("temporalio.core"))
    return Runtime(telemetry=TelemetryConfig(logging=LoggingConfig("ERROR", to_stderr)))


@contextmanager
def failures_of(address: str) -> Iterator[None]:
    try:
        yield
    except (TemporalError, RuntimeError) as error:
        raise JournalError(f"Temporal at {address}: {_gist(error)}") from None


def is_gone(error: RPCError) -> bool:
    """Whether the workflow is unknown or closed. A missing namespace has the same status."""
    return error.status is RPCStatusCode.NOT_FOUND and "namespace" not in error.message.lower()


def _gist(error: BaseException) -> str:
    """The SDK's core reports an error as a dump of nested Rust values, the cause innermost."""
    text = " ".join(str(error).split())
    causes = re.findall(r'(?:message|error): "((?:[^"\\]|\\.)+)"|error: (\w+\(\w+)', text)
    return (causes[-1][0] or f"{causes[-1][1]})") if causes else text[:300]
