"""Finding the unfinished run that a call of `train` carries on."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from wlpeaks._runtime.journal import journal_path
from wlpeaks._runtime.outputs import check_output
from wlpeaks._types import PathLike
from wlpeaks.cnn.networks import OWN
from wlpeaks.errors import InputError
from wlpeaks.io.formats import network as network_format
from wlpeaks.io.formats.network import StoredNetwork


def _unfinished(path: Path) -> StoredNetwork | None:
    with suppress(InputError, FileNotFoundError):
        earlier = network_format.load(path)
        return earlier if earlier.test is None else None
    return None


def network_under_way(output: PathLike | None) -> str | None:
    """The built-in network that an unfinished run at this output is training."""
    earlier = None if output is None else _unfinished(Path(output))
    return earlier.settings["network"] if earlier and earlier.settings["network"] != OWN else None


def find_checkpoint(
    output: Path, settings: dict[str, Any], overwrite: bool, inputs: Sequence[PathLike]
) -> tuple[Path, StoredNetwork | None]:
    """Where the run saves as it goes, and the unfinished run there if it has these settings.

    That is the output itself, unless it holds something else, which must last until the run ends.
    """
    earlier = _unfinished(check_output(output, True, inputs))
    path = output
    if earlier is None and (output.exists() or journal_path(output).exists()):
        check_output(output, overwrite)
        path = check_output(journal_path(output), True, inputs)
        earlier = _unfinished(path)
        if earlier is None:
            check_output(path, overwrite)
    wanted = json.loads(json.dumps(settings))
    changed = [
        key for key, value in wanted.items() if earlier and earlier.settings.get(key) != value
    ]
    if changed and not overwrite:
        raise InputError(
            f"{path} is an unfinished run with another {', '.join(changed)}; "
            "repeat its command, or start again with `overwrite=True`"
        )
    return path, None if changed else earlier
