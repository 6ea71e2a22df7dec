"""A warp's registers, and the memory that it sees. Global memory is this process's own."""

import ctypes
from collections import defaultdict
from typing import Any

import numpy as np

Lanes = np.ndarray[Any, Any]  # 32 values: words are uint64, so that carries show.

WORD = np.uint64(2**32 - 1)
LANE = np.arange(32)
FIRST_SHARED = 0x400
FIRST_PARAMETER = 0x210


def each(value: int) -> Lanes:
    return np.full(32, value % 2**64, np.uint64)


def signed(words: Lanes) -> Lanes:
    return words.astype(np.uint32).view(np.int32).astype(np.int64)


def words_of(values: Lanes) -> Lanes:
    """The bits of float32 values."""
    return values.astype(np.float32).view(np.uint32).astype(np.uint64)


def _following(register: str, step: int) -> str:
    prefix = register.rstrip("0123456789")
    return register if prefix == register else f"{prefix}{int(register[len(prefix) :]) + step}"


class State:
    def __init__(self, special: dict[str, Lanes], shared: Lanes, constants: Lanes) -> None:
        self.registers: dict[str, Lanes] = defaultdict(lambda: each(0), special)
        self.predicates: dict[str, Lanes] = defaultdict(
            lambda: LANE < 0, PT=LANE >= 0, UPT=LANE >= 0
        )
        self.shared, self.constants = shared, constants
        self.active = LANE >= 0

    def truth(self, operand: str) -> Lanes:
        return ~self.predicates[operand[1:]] if operand[0] == "!" else self.predicates[operand]

    def word(self, operand: str) -> Lanes:
        """A negated one is its complement plus 1, which may carry."""
        if "0x" in operand[:3]:
            return each(int(operand, 16)) & WORD
        if operand[0] in "-~":
            return (self.registers[operand[1:]] ^ WORD) + np.uint64(operand[0] == "-")
        return self.registers[operand]

    def pair(self, operand: str) -> Lanes:
        if "0x" in operand[:3]:
            return each(int(operand, 16))
        return self.registers[operand] | self.registers[_following(operand, 1)] << np.uint64(32)

    def real(self, operand: str) -> Lanes:
        """A float32, widened."""
        name = operand.strip("+-|")
        if "R" not in name:
            return np.full(32, np.float32(operand.replace("QNAN", "nan")), float)
        value = self.registers[name].astype(np.uint32).view(np.float32).astype(float)
        value = np.abs(value) if "|" in operand else value
        return -value if operand[0] == "-" else value

    def put(self, target: str, values: Lanes, words: int = 1) -> None:
        if target.endswith(("Z", "T")):
            return
        if "P" in target:
            held, values = self.predicates, values.astype(bool)
        else:
            if words > 1:
                self.put(_following(target, 1), values >> np.uint64(32))
            held, values = self.registers, values.astype(np.uint64) & WORD
        is_uniform = target[0] == "U"
        held[target] = (
            values[[self.active.argmax()] * 32]
            if is_uniform
            else np.where(self.active, values, held[target])
        )

    def place(self, operand: str, size: int) -> tuple[Lanes, Lanes]:
        """The memory that an operand is in, and the indices (active lanes, size) of its bytes."""
        terms = operand[operand.rindex("[") + 1 : -1].split("+")
        parts = (
            each(int(t, 16))
            if "0x" in t
            else self.pair(t[:-3])
            if t.endswith(".64")
            else self.word(t)
            for t in terms
        )
        addresses = sum(parts)[self.active]
        assert not (addresses % np.uint64(size)).any(), f"{operand} is not aligned"
        if ".64" in operand:
            first = int(addresses.min())
            addresses -= np.uint64(first)
            span = ctypes.c_uint8 * (int(addresses.max()) + size)
            memory = np.frombuffer(span.from_address(first), np.uint8)
        else:
            memory = self.constants if operand[0] == "c" else self.shared
        return memory, (addresses & WORD).astype(int)[:, None] + np.arange(size)

    def load(self, target: str, operand: str, size: int) -> None:
        memory, indices = self.place(operand, size)
        for i, column in enumerate(memory[indices].view(f"u{min(size, 4)}").T):
            values = each(0)
            values[self.active] = column
            self.put(_following(target, i), values)

    def store(self, operand: str, source: str, size: int) -> None:
        memory, indices = self.place(operand, size)
        words = [
            self.registers[_following(source, i)][self.active] for i in range(max(size // 4, 1))
        ]
        memory[indices] = np.column_stack(words).astype(f"u{min(size, 4)}").view(np.uint8)
