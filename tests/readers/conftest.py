import pytest

from hwtui.readers.load import read_session
from hwtui.session import store
from hwtui.session.errors import InputError


@pytest.fixture
def read(tmp_path):
    """Reads made-up files, given as text or bytes, and checks that the session could be saved and opened."""

    def read_files(*contents, columns=None, names=("a.csv", "b.csv", "c.csv")):
        paths = [tmp_path / name for name in names[: len(contents)]]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        session = read_session(paths, columns)
        assert store.decode(store.encode(session), "saved") == session
        return session

    return read_files


@pytest.fixture
def refusal(read):
    def message(*contents, **options):
        with pytest.raises(InputError) as error:
            read(*contents, **options)
        assert "\n" not in str(error.value)
        return str(error.value)

    return message
