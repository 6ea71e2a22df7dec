"""The commands that run the paper's experiments."""

from pathlib import Path
from typing import Any

import click

from wlpeaks.cli import options
from wlpeaks.cli.printing import print_scores, say


@click.command()
@options.output("The folder for the pictures. Default: wlpeaks-demo.", default="wlpeaks-demo")
@options.seed
@options.threads
@options.overwrite
@options.as_json
def demo(output: Path, as_json: bool, **settings: Any) -> None:
    """Run the whole main job on built-in mock maps."""
    from wlpeaks.paper.demo import FILES, run_demo

    scores = run_demo(output, **settings)
    say("Errors of one noiseless, held-out mock map of 3 square degrees:")
    print_scores(scores, as_json, protocol="held-out")
    say(f"Wrote {', '.join(FILES)} in {output}")
