"""The user's own `file.py:function`, which takes a device and returns a callable that does one step."""

import difflib
import importlib.util
import re
import symtable
import sys
from pathlib import Path

from hwtui.workloads.spec import Setup, Task, Workload

BUILDER = "hwtui.workloads.user:build"
_MODULE_NAME = "hwtui_user_workload"


def describe(name: str) -> Workload:
    """Checks the file without running it. Raises LookupError with a message for the user."""
    file, _, function = name.rpartition(":")
    if name.endswith(".py") or not function:
        raise LookupError(f"name the function too, as in {name.rstrip(':')}:make_step")
    path = Path(file).expanduser().absolute()
    if re.search(r"[\ud800-\udfff]", f"{path}{name}"):  # how Python keeps bytes that it cannot decode
        raise LookupError(f"the path of {file} is not in this locale's encoding: set LC_ALL=C.UTF-8")
    try:
        source = importlib.util.decode_source(path.read_bytes())
        names = symtable.symtable(source, file, "exec").get_identifiers()
    except OSError as error:
        raise LookupError(f"cannot read {file}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        raise LookupError(f"{file} is not valid Python: {error}") from None
    if function not in names and "import *" not in source:
        close = difflib.get_close_matches(function, names, n=1)
        raise LookupError(
            f"{file} has no function {function!r}" + (f". Did you mean {close[0]}?" if close else "")
        )
    arguments = {"path": str(path), "function": function}
    return Workload(name, "Your own workload", "steps/s", BUILDER, arguments, any_precision=True)


def build(setup: Setup, path: str, function: str) -> Task:
    from hwtui.workloads.precision import autocast, autocast_dtype

    sys.path.insert(0, str(Path(path).parent))  # so that it can import its neighbours, as a script could
    spec = importlib.util.spec_from_file_location(_MODULE_NAME, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[_MODULE_NAME] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    step = getattr(module, function)(setup.device)
    if not callable(step):
        raise TypeError(
            f"{function}(device) must return a callable that does one step, not {type(step).__name__}"
        )
    return Task(autocast(setup)(step) if autocast_dtype(setup) else step, work=1)
