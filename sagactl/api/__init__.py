"""The Python API. It makes the same requests of the same engines as the commands do."""

from sagactl.api.blocking import run as run
from sagactl.api.client import Client as Client
from sagactl.api.client import open_engine as open_engine
from sagactl.api.results import Effect as Effect
from sagactl.api.results import Effects as Effects
from sagactl.api.results import Event as Event
from sagactl.api.results import Question as Question
from sagactl.api.results import RolledBack as RolledBack
from sagactl.api.results import RunResult as RunResult
from sagactl.api.results import RunStatus as RunStatus
from sagactl.api.results import StepResult as StepResult
from sagactl.api.results import StepStatus as StepStatus
from sagactl.api.results import Verdict as Verdict
from sagactl.engine.errors import RefusedError as RefusedError
from sagactl.errors import BusyError as BusyError
from sagactl.errors import InputError as InputError
from sagactl.errors import JournalError as JournalError
from sagactl.errors import NoSuchRunError as NoSuchRunError
from sagactl.errors import SagactlError as SagactlError
from sagactl.errors import UsageError as UsageError
from sagactl.journal.reader import KeyConflictError as KeyConflictError
from sagactl.journal.writer import LockHeldError as LockHeldError
