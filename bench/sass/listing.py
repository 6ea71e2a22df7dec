"""The kernels of a cubin, from nvdisasm's listing."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

INSTRUCTION_BYTES = 16
_INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]+\*/\s+(?:@(\S+) )?([A-Z][\w.]*)(.*);")
_LABEL = re.compile(r"([.$\w]+):$")


class Instruction(NamedTuple):
    guard: str
    name: str
    modifiers: list[str]
    operands: list[str]
    targets: list[str]  # The labels that it may go to.


class Kernel(NamedTuple):
    instructions: list[Instruction]
    labels: dict[str, int]


def _instruction(guard: str | None, opcode: str, rest: str) -> Instruction:
    name, *modifiers = opcode.split(".")
    targets = re.findall(r"\.L_x_\d+|(?<=`\()[$\w]+", rest)
    plain = re.sub(r"`\(.*|\(\*.*|\.reuse|desc\[\w+\]", "", rest)
    return Instruction(guard or "PT", name, modifiers, plain.replace(",", " ").split(), targets)


def kernels(cubin: Path) -> dict[str, Kernel]:
    """By their mangled names."""
    listing = subprocess.run(["nvdisasm", "-c", cubin], check=True, capture_output=True, text=True)
    found: dict[str, Kernel] = {}
    for line in listing.stdout.splitlines():
        if line.startswith(".text."):
            kernel = found[line[6:-1]] = Kernel([], {})
        elif label := _LABEL.match(line):
            kernel.labels[label[1]] = len(kernel.instructions)
        elif parts := _INSTRUCTION.match(line):
            kernel.instructions.append(_instruction(*parts.groups()))
    return found
