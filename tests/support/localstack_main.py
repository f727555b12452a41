"""Runs LocalStack without Docker or Java. For LocalStack's own Python, not the project's."""

import json
import re
import time
from functools import cache, partial

import jsonata
from localstack.runtime.main import main
from localstack.services.stepfunctions.asl.eval.callback.callback import CallbackEndpoint
from localstack.services.stepfunctions.asl.jsonata import jsonata as bridge
from localstack.services.stepfunctions.asl.parse.asl_parser import AmazonStateLanguageParser
from localstack.services.stepfunctions.asl.parse.preprocessor import Preprocessor
from localstack.services.stepfunctions.backend.execution import Execution
from localstack.services.stepfunctions.provider import StepFunctionsProvider
from twisted.internet import endpoints

POLL_S = 1
DECLARED_TEXT = re.compile(r'^\$(\w+):=(".*");$', re.MULTILINE)


def evaluate(expression):
    # Long texts are bound apart, since the parser reads them a character at a time.
    texts = {name: json.loads(text) for name, text in DECLARED_TEXT.findall(expression)}
    try:
        value = jsonata.Jsonata(DECLARED_TEXT.sub("", expression)).evaluate(None, texts)
        return json.loads(json.dumps(value))
    except Exception as error:
        raise bridge.JSONataException("UNKNOWN", str(error)) from error


def declare(bindings):
    return "".join(f"\n{name}:={json.dumps(value)};\n" for name, value in bindings.items())


def parse(definition, first=cache(AmazonStateLanguageParser.parse)):  # noqa: B008
    tree = first(definition)[1]
    return Preprocessor().visit(tree), tree


def start_unshared(self):
    self._query_language_per_scope = []


def pull(activity):
    for _ in range(POLL_S * 100):
        try:
            return activity.get_task()
        except IndexError:
            time.sleep(0.01)
    return None


def patiently(call):
    def again(*arguments, **options):
        for _ in range(200):
            try:
                return call(*arguments, **options)
            except Exception:
                time.sleep(0.01)
        return call(*arguments, **options)

    return again


def expect_heartbeats(self, heartbeat_seconds, usual=CallbackEndpoint.setup_heartbeat_endpoint):
    endpoint = usual(self, heartbeat_seconds)
    if self.get_outcome() is not None:
        endpoint.notify()
    return endpoint


def take_heartbeat(self, usual=CallbackEndpoint.notify_heartbeat):
    usual(self)
    return True


def stop(self, stop_date, error, cause, usual=Execution.stop):
    usual(self, stop_date, error, cause)
    for endpoint in list(self.exec_worker.env.callback_pool_manager._pool.values()):
        endpoint.interrupt_all()


# It listens on every interface, whichever host GATEWAY_LISTEN names.
endpoints.TCP4ServerEndpoint = partial(endpoints.TCP4ServerEndpoint, interface="127.0.0.1")
# It would tell EventBridge, which is not running.
Execution.publish_execution_status_change_event = lambda _: None
# Its own JSONata is Java's, which it would download.
bridge._eval_jsonata = evaluate
# It puts texts into expressions without escaping their quotes.
bridge.encode_jsonata_variable_declarations.__code__ = declare.__code__
# It shares this list between threads, so two executions that start at once corrupt it.
Preprocessor.__init__ = start_unshared
# It takes seconds over a definition, for each execution anew.
AmazonStateLanguageParser.parse = staticmethod(parse)
# It looks for a task once a second, and holds the poll of a worker that has gone for a minute.
StepFunctionsProvider._pull_activity_task = staticmethod(pull)
# It hands out a task before it knows the token, and misses what is sent at once.
StepFunctionsProvider._send_activity_task_started = patiently(
    StepFunctionsProvider._send_activity_task_started
)
CallbackEndpoint.setup_heartbeat_endpoint = expect_heartbeats
CallbackEndpoint.notify_heartbeat = take_heartbeat
# An execution that is stopped goes on waiting for its answer.
Execution.stop = stop

main()
