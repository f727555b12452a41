from tests.support.sshd import cable, sshd

__all__ = ["cable", "sshd"]
