import pytest

from hwtui.analysis.judge import judge
from hwtui.cli.main import invoke
from hwtui.readers.demo import demo_session


@pytest.fixture
def hwtui_says(capfd):
    """Runs a command in this process. Gives its exit code, stdout and stderr."""

    def run(*arguments):
        code = invoke([str(argument) for argument in arguments])
        return code, *capfd.readouterr()

    return run


@pytest.fixture
def recording():
    """A real H200 that a second process joins at 12.4 s."""
    session = demo_session()
    judge(session)
    return session
