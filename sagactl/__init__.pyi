from sagactl.api import Client, RunResult, StepResult, open_engine, run
from sagactl.errors import SagactlError

__version__: str
__all__ = ["Client", "RunResult", "SagactlError", "StepResult", "open_engine", "run"]
