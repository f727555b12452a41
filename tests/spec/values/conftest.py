from tests.spec.conftest import files

__all__ = ["files"]
