"""What each instruction does, but for those that choose the next. A uniform one does the same."""

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from sass.state import LANE, WORD, Lanes, State, each, signed, words_of

Operation = Callable[..., None]  # Of the state, the modifiers, and then the operands.
OPERATIONS: dict[str, Operation] = {}
_32 = np.uint64(32)
_LOGIC = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}


def does(*names: str) -> Callable[[Operation], Operation]:
    def register(operation: Operation) -> Operation:
        OPERATIONS.update(dict.fromkeys(names, operation))
        return operation

    return register


def gives(name: str, function: Callable[..., Lanes]) -> None:
    """For an instruction with one result."""
    OPERATIONS[name] = lambda s, how, to, *operands: s.put(to, function(s, how, *operands))


def _is_predicate(operand: str) -> bool:
    return operand.lstrip("!U")[0] == "P"


def _carries(s: State, operands: tuple[str, ...]) -> tuple[list[str], list[str], Lanes]:
    """The predicates that get the carries, the other operands, and the sum of the carries in."""
    first = next(i for i, operand in enumerate(operands) if not _is_predicate(operand))
    carried = sum(
        (s.truth(p).astype(np.uint64) for p in operands[first:] if _is_predicate(p)), each(0)
    )
    return list(operands[:first]), [o for o in operands if not _is_predicate(o)], carried


def _put_sum(s: State, to: str, carries: list[str], total: Lanes) -> None:
    s.put(to, total)
    for i, carry in enumerate(carries):
        s.put(carry, total >> _32 > i)


def _integer(s: State, how: list[str], operand: str) -> Lanes:
    return (s.word(operand) & WORD).astype(np.int64) if "U32" in how else signed(s.word(operand))


@does("IADD3", "VIADD")
def _add(s: State, how: list[str], to: str, *operands: str) -> None:
    carries, terms, carried = _carries(s, operands)
    _put_sum(s, to, carries, sum(map(s.word, terms), carried))


@does("IMAD")
def _multiply_add(s: State, how: list[str], to: str, *operands: str) -> None:
    carries, (a, b, c), carried = _carries(s, operands)
    product = (_integer(s, how, a) * _integer(s, how, b)).astype(np.uint64)
    if "WIDE" not in how and "HI" not in how:
        return _put_sum(s, to, carries, (product & WORD) + s.word(c) + carried)
    total = product + s.pair(c) + carried
    s.put(to, total, 2) if "WIDE" in how else s.put(to, total >> _32)
    for carry in carries:
        s.put(carry, total < product)


@does("LEA")
def _shift_add(s: State, how: list[str], to: str, *operands: str) -> None:
    carries, (a, b, *high, shift), carried = _carries(s, operands)
    wide = s.word(a) | s.word(high[0]) << _32 if high else signed(s.word(a)).astype(np.uint64)
    shifted = wide << s.word(shift)
    _put_sum(
        s, to, carries, (shifted >> _32 if "HI" in how else shifted & WORD) + s.word(b) + carried
    )


def _funnel_shift(s: State, how: list[str], low: str, by: str, high: str) -> Lanes:
    wide = s.word(low) | s.word(high) << _32
    width = np.uint64(64 if {"U64", "S64"} & set(how) else 32)
    count = s.word(by) % width if "W" in how else np.minimum(s.word(by), min(width, np.uint64(63)))
    if "L" in how:
        wide = wide << count
    elif {"S32", "S64"} & set(how):
        wide = (wide.view(np.int64) >> count.view(np.int64)).view(np.uint64)
    else:
        wide = wide >> count
    return wide >> _32 if "HI" in how else wide


def _look_up(table: str, inputs: list[Lanes]) -> Lanes:
    terms = (
        reduce(operator.and_, (x if row & 4 >> i else ~x for i, x in enumerate(inputs)))
        for row in range(8)
        if int(table, 16) >> row & 1
    )
    return reduce(operator.or_, terms, inputs[0] & ~inputs[0])


@does("LOP3")
def _logic(s: State, how: list[str], *operands: str) -> None:
    *targets, a, b, c, table, also = operands
    result = _look_up(table, [s.word(x) for x in (a, b, c)]) & WORD
    for to in targets:
        s.put(to, (result != 0) | s.truth(also) if _is_predicate(to) else result)


def _compared(how: list[str], a: Lanes, b: Lanes) -> Lanes:
    test = next(word for word in how if word != "BF")
    unordered = (a != a) | (b != b)
    if test in ("NAN", "NUM"):
        return unordered == (test == "NAN")
    return np.where(unordered, test.endswith("U"), getattr(operator, test[:2].lower())(a, b))


def _joined(s: State, how: list[str], result: Lanes, other: str) -> Lanes:
    return next(_LOGIC[word] for word in how if word in _LOGIC)(result, s.truth(other))


def _compare_integers(
    s: State, how: list[str], _: str, a: str, b: str, other: str, low: str = ""
) -> Lanes:
    x, y = _integer(s, how, a), _integer(s, how, b)
    result = _compared(how, x, y)
    return _joined(s, how, np.where(x == y, s.truth(low), result) if low else result, other)


def _compare_reals(s: State, how: list[str], a: str, b: str, other: str) -> Lanes:
    return _joined(s, how, _compared(how, s.real(a), s.real(b)), other)


def _extreme(s: State, a: Lanes, b: Lanes, least: str) -> Lanes:
    return np.where(s.truth(least), np.fmin(a, b), np.fmax(a, b))


def _to_real(s: State, how: list[str], a: str) -> Lanes:
    assert "U64" not in how
    exact = _integer(s, how, a).astype(float)
    bits = words_of(exact)
    return bits + ((exact.astype(np.float32) < exact) & ("RP" in how)).astype(np.uint64)


def _permute(s: State, how: list[str], a: str, selector: str, b: str) -> Lanes:
    wide = s.word(a) | s.word(b) << _32
    places = [
        (s.word(selector) >> np.uint64(4 * i)) % np.uint64(8) * np.uint64(8) for i in range(4)
    ]
    return sum((wide >> at) % np.uint64(256) << np.uint64(8 * i) for i, at in enumerate(places))


def _highest_bit(s: State, how: list[str], a: str) -> Lanes:
    place = np.frexp(s.word(a).astype(float))[1].astype(np.int64) - 1
    return np.where((place >= 0) & ("SH" in how), 31 - place, place)


def _bits(words: Lanes) -> Lanes:
    return words[:, None] >> LANE.astype(np.uint64) & np.uint64(1)


def _is_extreme(x: Lanes) -> Lanes:
    return ~((np.abs(x) > 1e-30) & (np.abs(x) < 1e30))


for _name in ("MOV", "S2R", "S2UR", "R2UR"):
    gives(_name, lambda s, how, a: s.word(a))
gives("SHF", _funnel_shift)
gives("PRMT", _permute)
gives("FLO", _highest_bit)
gives("POPC", lambda s, how, a: _bits(s.word(a)).sum(axis=1))
gives("BREV", lambda s, how, a: _bits(s.word(a)) @ 2 ** LANE[::-1].astype(np.uint64))
gives("IABS", lambda s, how, a: np.abs(signed(s.word(a))))
gives("SEL", lambda s, how, a, b, p: np.where(s.truth(p), s.word(a), s.word(b)))
gives("VIMNMX", lambda s, how, a, b, p: _extreme(s, _integer(s, how, a), _integer(s, how, b), p))
gives(
    "VIADDMNMX",
    lambda s, how, a, b, c, p: _extreme(
        s, (np.uint32 if "U32" in how else signed)(s.word(a) + s.word(b)), _integer(s, how, c), p
    ),
)
gives("ISETP", _compare_integers)
gives(
    "PLOP3", lambda s, how, _, a, b, c, table, __: _look_up(table, [s.truth(p) for p in (a, b, c)])
)
gives("FSETP", lambda s, how, _, *operands: _compare_reals(s, how, *operands))
gives("FSET", lambda s, how, *operands: words_of(_compare_reals(s, how, *operands)))
gives("FSEL", lambda s, how, a, b, p: words_of(np.where(s.truth(p), s.real(a), s.real(b))))
gives("FMNMX", lambda s, how, a, b, p: words_of(_extreme(s, s.real(a), s.real(b), p)))
gives("FADD", lambda s, how, a, b: words_of(s.real(a) + s.real(b)))
gives("FMUL", lambda s, how, a, b: words_of(s.real(a) * s.real(b)))
gives("FFMA", lambda s, how, a, b, c: words_of(np.longdouble(s.real(a) * s.real(b)) + s.real(c)))
gives("FCHK", lambda s, how, a, b: _is_extreme(s.real(a)) | _is_extreme(s.real(b)))
gives("MUFU", lambda s, how, a: words_of(s.real(a) ** {"RCP": -1, "RSQ": -0.5}[how[0]]))
gives("I2F", _to_real)
gives("I2FP", _to_real)
gives(
    "F2I", lambda s, how, a: np.clip(np.nan_to_num(s.real(a)), -(2**31), 2**32 - 1).astype(np.int64)
)
# The compiler's way to load a constant on the idle matrix unit.
gives(
    "HFMA2", lambda s, how, _, __, *halves: each(int(np.float16(halves[::-1]).view(np.uint32)[0]))
)


@does("P2R")
def _save_predicates(s: State, how: list[str], to: str, _: str, others: str, mask: str) -> None:
    bits = sum(s.truth(f"P{i}").astype(np.uint64) << np.uint64(i) for i in range(7))
    s.put(to, bits & s.word(mask) | s.word(others) & ~s.word(mask))


@does("CS2R")
def _clear_pair(s: State, how: list[str], to: str, _: str) -> None:
    s.put(to, each(0), 2)


@does("F2F")
def _convert(s: State, how: list[str], to: str, a: str) -> None:
    s.put(to, s.real(a).view(np.uint64), 2) if how[0] == "F64" else s.put(
        to, words_of(s.pair(a).view(float))
    )


@does("DMUL")
def _multiply_doubles(s: State, how: list[str], to: str, a: str, b: str) -> None:
    s.put(to, (s.pair(a).view(float) * s.pair(b).view(float)).view(np.uint64), 2)


@does("SHFL")
def _shuffle(s: State, how: list[str], _: str, to: str, a: str, by: str, __: str) -> None:
    step = signed(s.word(by))
    source = {"IDX": step, "UP": LANE - step, "DOWN": LANE + step}[how[0]]
    s.put(to, s.word(a)[np.where((source >= 0) & (source < 32), source, LANE)])


def _size(how: list[str]) -> int:
    return next((int(word.lstrip("U")) // 8 for word in how if word.lstrip("U").isdigit()), 4)


@does("LDC", "LDG", "LDS")
def _load(s: State, how: list[str], to: str, address: str) -> None:
    s.load(to, address, _size(how))


@does("STG", "STS")
def _store(s: State, how: list[str], address: str, source: str) -> None:
    s.store(address, source, _size(how))


@does("LDGSTS")
def _copy(s: State, how: list[str], to: str, source: str) -> None:
    (shared, places), (memory, indices) = s.place(to, _size(how)), s.place(source, _size(how))
    shared[places] = memory[indices]


@does("ATOMS", "REDG")
def _add_atomically(s: State, how: list[str], *operands: str) -> None:
    address, *value = (operand for operand in operands if operand != "RZ")
    size = _size(how)
    memory, indices = s.place(address, size)
    amounts = (s.pair if size == 8 else s.word)(value[0] if value else "0x1")[s.active]
    np.add.at(memory.view(f"u{size}"), indices[:, 0] // size, amounts.astype(f"u{size}"))


@does("NOP", "YIELD", "LDGDEPBAR", "DEPBAR", "WARPSYNC", "BSYNC", "ENDCOLLECTIVE")
def _nothing(*_: object) -> None:
    pass
