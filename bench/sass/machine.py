"""Runs a grid, warp by warp. Lanes that part ways take turns until they meet again, as on a GPU."""

from collections import Counter
from collections.abc import Generator

import numpy as np

from sass.listing import INSTRUCTION_BYTES, Instruction, Kernel
from sass.operations import OPERATIONS
from sass.state import FIRST_PARAMETER, FIRST_SHARED, LANE, Lanes, State, each

_ENDED = 2**40


class _Warp:
    def __init__(self, kernel: Kernel, state: State, issued: Counter[str]) -> None:
        self.kernel, self.state, self.issued = kernel, state, issued
        self.next = np.zeros(32, int)  # Each lane's next instruction.
        self.together: dict[
            str, Lanes
        ] = {}  # For each barrier, the lanes (32, 32) that each waits for.

    def _may_go(self, at: int) -> bool:
        instruction = self.kernel.instructions[at]
        absent = (self.next != at) & (self.next != _ENDED)
        if instruction.name == "BSYNC":
            return not (self.together[instruction.operands[0]][self.next == at] & absent).any()
        return instruction.name not in ("WARPSYNC", "BAR", "SHFL") or not absent.any()

    def _branch(self, at: int, instruction: Instruction) -> None:
        state = self.state
        _, name, modifiers, operands, targets = instruction
        if name == "EXIT":
            target = np.full(32, _ENDED)
        elif name == "RET":
            target = state.word(operands[0]).astype(int) // INSTRUCTION_BYTES
        elif name == "BRX":  # The load before it gave the offset into its table.
            places = np.array([self.kernel.labels[label] for label in targets])
            target = places[np.where(state.active, state.word(operands[0]), 0).astype(int) // 4]
        else:
            target = np.full(32, self.kernel.labels[targets[0]])
            if "DIV" in modifiers:
                state.active = state.active & ~state.active.all()
            elif operands:
                state.active = state.active & state.truth(operands[0])
        self.next[state.active] = target[state.active]

    def run(self) -> Generator[bool, bool, None]:
        """At each barrier it yields its vote, and is sent the block's."""
        state, vote = self.state, False
        while (at := self.next.min()) != _ENDED:
            if at != self.next.max():
                at = next(at for at in np.unique(self.next) if self._may_go(at))
            guard, name, modifiers, operands, _ = instruction = self.kernel.instructions[at]
            self.issued[name] += 1
            here = self.next == at
            self.next[here] += 1
            state.active = here & state.truth(guard)
            if not state.active.any():
                continue
            if name in ("BRA", "BRX", "CALL", "RET", "EXIT"):
                self._branch(at, instruction)
            elif name == "BSSY":
                waits = self.together.setdefault(operands[0], np.zeros((32, 32), bool))
                waits[state.active] = state.active
            elif name == "BREAK":
                leaving = (
                    state.active & state.truth(operands[0]) if len(operands) > 1 else state.active
                )
                self.together[operands[-1]][:, leaving] = False
            elif name == "BAR":
                vote = yield "RED" in modifiers and bool(state.truth(operands[1]).any())
            elif name == "B2R":
                state.put(operands[1], np.full(32, vote))
            elif name == "LDC" and operands[1].startswith("c[0x2]"):  # A table of jumps.
                state.put(operands[0], state.word(operands[1][7:-1].split("+")[0]))
            else:
                OPERATIONS[name.removeprefix("U")](state, modifiers, *operands)


def run(
    kernel: Kernel, blocks: int, threads: int, shared_bytes: int, parameters: bytes
) -> Counter[str]:
    """How many times a warp issued each kind of instruction."""
    constants = np.frombuffer(bytearray(FIRST_PARAMETER) + parameters, np.uint8)
    constants[:16].view(np.uint32)[:] = threads, 1, 1, blocks
    issued: Counter[str] = Counter()
    with np.errstate(all="ignore"):
        for block in range(blocks):
            shared = np.full(FIRST_SHARED + shared_bytes, 0x4B, np.uint8)
            specials = (
                {"SR_TID.X": (first + LANE).astype(np.uint64), "SR_CTAID.X": each(block)}
                for first in range(0, threads, 32)
            )
            warps = [_Warp(kernel, State(own, shared, constants), issued).run() for own in specials]
            votes = [next(warp, None) for warp in warps]
            while any(vote is not None for vote in votes):
                result = any(votes)
                votes = [_resumed(warp, result) for warp in warps]
    return issued


def _resumed(warp: Generator[bool, bool, None], result: bool) -> bool | None:
    try:
        return warp.send(result)
    except StopIteration:
        return None
