"""The command line: arguments in, tables out. Commands import the science only when they run."""

import os
import sys
import warnings
from typing import NoReturn

import click

from wlpeaks._runtime import outputs, progress
from wlpeaks.cli import comparing, evaluating, fitting, info, measuring, networks, paper, sky
from wlpeaks.cli.printing import progress_bar, say


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="wlpeaks", message="wlpeaks %(version)s")
def commands() -> None:
    """Cosmological parameters from the height and steepness of weak-lensing peaks.

    Start with: wlpeaks demo -o demo
    """


for _command in (
    paper.demo,
    measuring.simulate,
    measuring.measure,
    evaluating.evaluate,
    comparing.compare,
    fitting.emulate,
    fitting.fit,
    paper.forecast,
    paper.reproduce,
    sky.massmap,
    sky.peaks,
    networks.train,
    networks.predict,
    networks.kernels,
    networks.learn_kernels,
    info.info,
):
    commands.add_command(_command)


def _fail(message: str, status: int = 1) -> NoReturn:
    say(f"error: {message}")
    sys.exit(status)


def main(args: list[str] | None = None) -> None:
    try:
        listener = progress.Listener(progress_bar, say)
        with warnings.catch_warnings(), progress.reporting_to(listener), outputs.one_command():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            commands.main(args, prog_name="wlpeaks", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("interrupted", 130)
    except OSError as error:
        named = error.errno and error.filename
        _fail(f"{os.fsdecode(error.filename)}: {error.strerror}" if named else str(error))
    except MemoryError as error:
        _fail(f"out of memory ({error}); use fewer --threads or smaller maps")
    except Exception as error:
        # The library adds a note to whatever a user's own function raises.
        if notes := getattr(error, "__notes__", None):
            _fail(f"{type(error).__name__} {notes[0]}: {error}")
        if not isinstance(error, ValueError | ImportError | RuntimeError):
            raise
        _fail(str(error))
