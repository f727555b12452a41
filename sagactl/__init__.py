"""Run sagas of HTTP and shell steps, with a rollback that can be trusted."""

__version__ = "0.3.0"
__all__ = """run open_engine Client
    RunResult StepResult Effects Question RolledBack Event RunStatus StepStatus Effect Verdict
    SagactlError UsageError InputError NoSuchRunError KeyConflictError RefusedError
    BusyError LockHeldError JournalError""".split()


def __getattr__(name: str) -> object:
    """The API is loaded on first use, as every command imports this package."""
    if name not in __all__:
        raise AttributeError(f"module 'sagactl' has no attribute '{name}'")
    from importlib import import_module

    return getattr(import_module("sagactl.api"), name)
