"""Step Functions as LocalStack interprets it, on loopback."""

import os
from pathlib import Path

from tests.support.daemons import free_port, start_server
from tests.support.services import find_program

ROLE = "arn:aws:iam::000000000000:role/sagactl"

_SETTINGS = {
    "SERVICES": "stepfunctions,sqs,sts",
    "DNS_ADDRESS": "0",
    "DISABLE_EVENTS": "1",
    "SKIP_SSL_CERT_DOWNLOAD": "1",
    "SKIP_INFRA_DOWNLOADS": "1",
    # Or it would look for Docker, and resolve a public name for itself.
    "DOCKER_CMD": "false",
    "LEGACY_DOCKER_CLIENT": "1",
    "LOCALSTACK_HOST": "127.0.0.1",
}


def aws_environment(port):
    """What keeps any AWS client to this port, whatever the machine is set up for."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "not-a-real-key",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


class LocalStack:
    def __init__(self, folder):
        port = free_port()
        self.environment = aws_environment(port)
        self.log = folder / "log"
        command = [find_program("localstack-python"), "-P"]
        command.append(Path(__file__).with_name("localstack_main.py"))
        settings = _SETTINGS | self.environment | {"GATEWAY_LISTEN": f"127.0.0.1:{port}"}
        places = {"PATH": os.environ["PATH"], "HOME": str(folder), "FILESYSTEM_ROOT": str(folder)}
        with self.log.open("w") as log:
            self._process = start_server(
                command, port, env=settings | places, cwd=folder, stdout=log, stderr=log
            )
        self.client = self._connect()
        # The first request loads the service.
        self.client.list_activities()

    def _connect(self):
        import boto3
        from botocore.config import Config

        return boto3.client(
            "stepfunctions",
            endpoint_url=self.environment["AWS_ENDPOINT_URL"],
            region_name=self.environment["AWS_DEFAULT_REGION"],
            aws_access_key_id=self.environment["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.environment["AWS_SECRET_ACCESS_KEY"],
            config=Config(read_timeout=70, max_pool_connections=50),
        )

    def stop(self):
        self._process.kill()
        self._process.wait()
