"""Gives each run's commands the environment that the run started with, or refuses the run."""

import os
from collections.abc import Container

from msgspec import Struct

from sagactl.engine.errors import OtherEnvironmentError
from sagactl.engine.observer import Observer
from sagactl.engine.run import Replayer, Run
from sagactl.journal import environments
from sagactl.journal.environments import Stamp
from sagactl.journal.records import RunRecord
from sagactl.journal.writer import Writer
from sagactl.secrets.environment import inheritance
from sagactl.secrets.environment.kept import (
    Needs,
    changed_targets,
    hash_targets,
    needs_of,
    restored,
    to_save,
)
from sagactl.secrets.environment.reading import environment_for_commands


class _Settled(Struct, frozen=True):
    environ: dict[str, str]
    # The variables whose present values would have aimed its commands at another target.
    overruled: list[str]


class Environments:
    def __init__(self, journal: Writer, runs: Replayer, observer: Observer, accept: bool) -> None:
        """With `accept`, each run takes the present environment for its own."""
        self._journal, self._runs, self._observer = journal, runs, observer
        self.accepts = accept
        self.present = environment_for_commands(runs.broker)
        # Set where the environment is for every saga's runs, as a worker's or a sweep's is.
        self.is_shared = False
        self._declared = inheritance.Declared(journal)
        self._to_mask: dict[int, dict[str, str]] = {}
        self._of_run: dict[str, dict[str, str]] = {}
        self._told: set[str] = set()
        self._told_of: set[str] = set()
        # Caches, so that only a batch's first run does the work. Definitions go by number.
        self._needs: dict[int, Needs | None] = {}
        self._captured: dict[int, Stamp] = {}
        self._settled: dict[tuple[int, str], _Settled] = {}
        self._of_batch: dict[int, Stamp | None] = {}

    def forget(self) -> None:
        """Empties the caches, so that a worker notices a rotated secret or a pruned file."""
        for known in (self._captured, self._settled, self._of_batch, self._to_mask):
            known.clear()
        self._declared.forget()

    def of(self, run_id: str) -> dict[str, str]:
        return self._of_run.get(run_id, self.present)

    def stamp_for(self, new: RunRecord) -> Stamp | None:
        """Saves the present environment for runs like this one, if they have commands."""
        needs = self._needs_of(new)
        return self._capture(new, needs) if needs else None

    def check(self, record: RunRecord) -> None:
        """Refuses a run that this process must leave as it is."""
        needs = self._needs_of(record)
        if needs and not self.accepts and (stamp := self._stamp_of(record)[0]):
            self._settle(record, needs, stamp)

    def enter(self, run: Run, is_sweep: bool) -> Stamp | None:
        """Before the run is driven. Returns a stamp that its events are still to record."""
        if is_sweep and not self.is_shared:
            self.is_shared = True
            self.forget()
        record = run.record
        if (needs := self._needs_of(record)) is None:
            return None
        stamp = self._enter(run, needs)
        if record.definition not in self._to_mask:
            self._to_mask[record.definition] = inheritance.to_mask(
                self.present, needs, self._declared.names
            )
        assert run.vault is not None
        environ = self._of_run[record.id]
        for name, value in self._to_mask[record.definition].items():
            if name in environ or f"{name}_FILE" in environ:
                run.vault.hide(name, value)
        return stamp

    def _enter(self, run: Run, needs: Needs) -> Stamp | None:
        record = run.record
        stamp, is_recorded = (None, False) if self.accepts else self._stamp_of(record)
        if stamp is None:
            self._of_run[record.id] = self._allowed(self.present, needs)
            is_new = self.accepts or not run.state.started
            # An amendment may have given the run its first command.
            if is_new or environments.was_amended(self._journal, record):
                return self._capture(record, needs)
            return None  # An earlier release started it, in an environment that is not known.
        settled = self._settle(record, needs, stamp)
        self._of_run[record.id] = settled.environ
        if settled.overruled and (names := ", ".join(settled.overruled)) not in self._told:
            self._told.add(names)
            self._observer.note(
                f"run {record.id} keeps the environment that it started with, and not the "
                f"{names} of this one; --accept-env replaces it"
            )
        return None if is_recorded else stamp

    def leave(self, run_id: str) -> None:
        self._of_run.pop(run_id, None)

    def _allowed(
        self, environ: dict[str, str], needs: Needs, targets: Container[str] = ()
    ) -> dict[str, str]:
        """Removes other sagas' secrets, except the `targets` that the run was started with."""
        if not self.is_shared:
            return environ
        foreign = inheritance.foreign(environ, needs, self._declared.names)
        # Without one of those, its commands would act on something else.
        foreign -= {name for name in foreign if name in targets and needs.chooses_target(name)}
        for name in sorted((foreign & needs.named) - self._told_of):
            self._told_of.add(name)
            self._observer.note(f"{name} is another saga's secret; list it in `secrets` to get it")
        return {name: value for name, value in environ.items() if name not in foreign}

    def _needs_of(self, record: RunRecord) -> Needs | None:
        if record.definition not in self._needs:
            self._needs[record.definition] = needs_of(self._runs.definition(record))
        return self._needs[record.definition]

    def _stamp_of(self, record: RunRecord) -> tuple[Stamp | None, bool]:
        """The run's stamp, and whether its events already record it."""
        journal = self._journal
        if record.status != "queued":
            return environments.recorded_stamp(journal, record), True
        if record.batch is None:
            return environments.queued_stamp(journal, record), False
        if record.batch not in self._of_batch:
            self._of_batch[record.batch] = environments.queued_stamp(journal, record)
        return self._of_batch[record.batch], False

    def _capture(self, record: RunRecord, needs: Needs) -> Stamp:
        if record.definition not in self._captured:
            secrets, salt = self._runs.secrets(record), os.urandom(8).hex()
            present = self._allowed(self.present, needs)
            stamp = hash_targets({**present, **secrets}, needs, salt)
            others = inheritance.to_mask(present, needs, self._declared.names)
            saved = to_save(present, needs, [*secrets.values(), *others.values()])
            try:
                stamp["file"] = environments.save(self._journal.workspace, saved)
            except OSError as error:
                self._observer.note(
                    f"cannot save the environment in {self._journal.workspace.folder}: "
                    f"{error.strerror}; whoever resumes will need the same variables"
                )
            self._captured[record.definition] = stamp
            self._settled[record.definition, salt] = _Settled(present, [])
        return self._captured[record.definition]

    def _settle(self, record: RunRecord, needs: Needs, stamp: Stamp) -> _Settled:
        key = record.definition, stamp["salt"]
        if key in self._settled:
            return self._settled[key]
        present = self._allowed(self.present, needs, stamp["targets"])
        here = {**present, **self._runs.secrets(record)}
        changed, then = changed_targets(stamp, here, needs), stamp["targets"]
        saved = environments.load(self._journal.workspace, stamp.get("file", ""))
        if saved is None:
            unmended, why = changed, "the environment that it started with is not on this machine"
        else:
            unmended = [name for name in changed if name in then and saved.get(name) is None]
            why = "a credential or a CI job's variable is not saved with a run"
        if unmended:
            differences = [
                f"{name} {_how_changed(name in then, name in here)}" for name in unmended
            ]
            raise OtherEnvironmentError(record, differences, why)
        environ = present if saved is None else restored(saved, stamp, present, needs)
        environ = self._allowed(environ, needs, then)
        self._settled[key] = _Settled(environ, [name for name in changed if name in here])
        return self._settled[key]


def _how_changed(was_set: bool, is_set: bool) -> str:
    if was_set and is_set:
        return "has changed"
    return "is no longer set" if was_set else "was not set at the start"
