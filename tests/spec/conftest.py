import textwrap
from pathlib import Path

import pytest

from sagactl.spec.loader import load_saga
from sagactl.spec.problems import InvalidFileError


class Files:
    """Loads sagas from the test's own folder, without starting a process."""

    def write(self, content, name="saga.yaml"):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)
        return name

    def load(self, content):
        return load_saga(self.write(content))[0]

    def steps(self, content):
        return self.load(content).plan.root.children

    def request(self, content, **names):
        """What the first step would send or run."""
        return self.steps(content)[0].action.render({"inputs": {}} | names)

    def warnings(self, content):
        return [problem.message for problem in load_saga(self.write(content))[1]]

    def errors(self, content):
        with pytest.raises(InvalidFileError) as caught:
            self.load(content)
        return [str(problem) for problem in caught.value.problems if not problem.is_warning]

    def error(self, content):
        errors = self.errors(content)
        assert len(errors) == 1, errors
        return errors[0]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Files()
