"""The `jirt` command. It imports nothing slow until it is ready for Ctrl-C."""

import atexit
import gc
import io
import os
import sys
import warnings
from typing import Any, NoReturn

from jirt.cli import runtime
from jirt.support.errors import DataError
from jirt.support.interrupts import check_interrupt, exit_on_interrupt, unwinding_on_interrupt
from jirt.support.text import printable


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input exits 2 with one message; Ctrl-C and a closed pipe exit quietly."""
    if arguments is None:  # A caller in Python keeps its own settings.
        exit_on_interrupt()
        runtime.keep_compiled_code()
        gc.set_threshold(100_000)  # Tracing makes many small objects, and few cycles.
        atexit.register(gc.freeze)  # A last collection would take a tenth of a small fit's time.
    from jirt.cli.commands import app

    if sys.stdout is None:  # It was closed.
        sys.stdout = io.TextIOWrapper(io.FileIO(os.devnull, "w"))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings(), unwinding_on_interrupt():
        warnings.simplefilter("always", UserWarning)
        warnings.filterwarnings("ignore", "Error writing persistent compilation cache")
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="jirt")
        except (DataError, OSError) as error:
            _leave(2 if isinstance(error, DataError) else 1, error)
        except SystemExit as stopped:
            _leave(stopped.code)


def _show_warning(message: object, *_: object, **__: object) -> None:
    from jirt.cli.output import show_warning

    if not runtime.drop_unreadable_code(str(message)):
        show_warning(message)


def _leave(status: Any, error: Exception | None = None) -> NoReturn:
    from jirt.cli.output import discard, tell

    try:
        sys.stdout.flush()
    except OSError as unwritten:
        discard(sys.stdout)
        if isinstance(unwritten, BrokenPipeError):
            status = 141
        elif error is None:
            status, error = 1, unwritten
    check_interrupt()
    if error is not None:
        tell(f"error: {printable(error)}")
    if status and runtime.has_joined():
        os._exit(status)  # An orderly exit would wait for processes that may be lost, or waiting.
    sys.exit(status)
