from tests.support.machine import machine
from tests.support.sshd import cable, sshd

__all__ = ["cable", "machine", "sshd"]
