from hwtui.api import Run as Run
from hwtui.api import compare as compare
from hwtui.api import load as load
from hwtui.session.errors import InputError as InputError

__version__: str
