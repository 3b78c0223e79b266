"""Runs the PTX that Triton compiles for a real GPU, by translating each instruction to a line of C. It needs gcc.

Threads run one after another, so a kernel cannot use shared memory, shuffles or barriers.
Every register is a 64-bit word, which each instruction reads and writes as its own type.
"""

import ctypes
import hashlib
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from triton.runtime.cache import get_cache_manager

PROGRAM = """
#include <math.h>
#include <stdint.h>
typedef uint64_t word;
#define INLINE static inline __attribute__((always_inline))
INLINE float f32(word w) { return (union { uint32_t w; float f; }){.w = w}.f; }
INLINE double f64(word w) { return (union { word w; double f; }){.w = w}.f; }
INLINE word from_f32(float f) { return (union { uint32_t w; float f; }){.f = f}.w; }
INLINE word from_f64(double f) { return (union { word w; double f; }){.f = f}.w; }

/* `spans` holds the start and the end of each tensor, and then a zero. Each instruction tries its `last` one first. */
static int find(const word *spans, word address, word size, word *last) {
    for (*last = 0; spans[*last]; *last += 2)
        if (address >= spans[*last] && address + size <= spans[*last + 1]) return 1;
    return *last = 0;
}
#define CHECK(address, size) { static word last; word at = address; \\
    if (at % size || ((at < spans[last] || at + size > spans[last + 1]) && !find(spans, at, size, &last))) return 0; }

static int thread(const word *parameters, const word *spans, word r_tid_x,
        word r_ctaid_x, word r_ctaid_y, word r_ctaid_z, word r_nctaid_x, word r_nctaid_y, word r_nctaid_z) {
    word REGISTERS;
    BODY
}

int launch(const word *parameters, const word *spans, const word *grid) {
    for (word z = 0; z < grid[2]; z++) for (word y = 0; y < grid[1]; y++) for (word x = 0; x < grid[0]; x++)
        for (word t = 0; t < THREADS; t++)
            if (!thread(parameters, spans, t, x, y, z, grid[0], grid[1], grid[2])) return 0;
    return 1;
}
"""
GCC = ["gcc", "-O1", "-w", "-march=native", "-fwrapv", "-ffp-contract=off", "-fno-math-errno", "-shared", "-fPIC"]
LARGEST_GRID = (2**31 - 1, 65535, 65535)

EXPRESSIONS = {
    **{"add": "{0} + {1}", "sub": "{0} - {1}", "mul": "{0} * {1}", "div": "{0} / {1}", "rem": "{0} % {1}"},
    **{"and": "{0} & {1}", "or": "{0} | {1}", "xor": "{0} ^ {1}", "not": "~{0}", "shl": "{0} << {1}"},
    **{"shr": "{0} >> {1}", "bfe": "({0} >> {1}) & ((1ULL << {2}) - 1)", "mov": "{0}", "neg": "-{0}"},
    **{"min": "{0} < {1} || {1} != {1} ? {0} : {1}", "max": "{0} > {1} || {1} != {1} ? {0} : {1}"},
    **{"mad": "{0} * {1} + {2}", "fma": "fma({0}, {1}, {2})", "abs": "{0} < 0 ? -{0} : {0}", "rcp": "1 / {0}"},
    **{"sqrt": "sqrt({0})", "rsqrt": "1 / sqrt({0})", "ex2": "exp2({0})", "lg2": "log2({0})"},
    **{"sin": "sin({0})", "cos": "cos({0})", "copysign": "copysign({1}, {0})"},
}
COMPARISONS = {
    **{"lt": "{0} < {1}", "le": "{0} <= {1}", "gt": "{0} > {1}", "ge": "{0} >= {1}", "eq": "{0} == {1}"},
    **{"ltu": "!({0} >= {1})", "leu": "!({0} > {1})", "gtu": "!({0} <= {1})", "geu": "!({0} < {1})"},
    **{"ne": "{0} < {1} || {0} > {1}", "neu": "{0} != {1}", "nan": "{0} != {0} || {1} != {1}"},
}
ROUNDINGS = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


def run(ptx, grid, parameters, spans):
    """False if the kernel touched memory outside `spans`, or at a misaligned address."""
    grid = (*grid, 1, 1)[:3]
    if any(length > largest for length, largest in zip(grid, LARGEST_GRID, strict=True)):
        raise RuntimeError("Triton Error [CUDA]: invalid argument")
    edges = [edge for span in spans if span[0] for edge in span]
    edges += [0] * (2 * len(parameters) + 2 - len(edges))  # as long on every launch, since `last` outlives one
    # Triton adds two parameters of its own, for scratch memory.
    arrays = [(ctypes.c_uint64 * len(values))(*values) for values in ([*parameters, 0, 0], edges, grid)]
    return bool(_library(ptx).launch(*arrays))


@cache
def adds_floats_atomically(ptx):
    return bool(re.search(r"\b(atom|red)\.global\S*\.f(32|64)\b", ptx))


@cache
def _library(ptx):
    """Compiled once for all processes, and kept in Triton's cache."""
    stored = get_cache_manager(hashlib.sha256(ptx.encode() + Path(__file__).read_bytes()).hexdigest())
    if not stored.get_file("pretend.so"):
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "pretend.so")
            subprocess.run([*GCC, "-xc", "-", "-lm", "-o", library], input=_translate(ptx), text=True, check=True)
            stored.put(library.read_bytes(), library.name)
    return ctypes.CDLL(stored.get_file("pretend.so"))


def _translate(ptx):
    threads = re.search(r"\.reqntid (\d+)", ptx)[1]
    text = re.sub(r"//.*", "", ptx[ptx.index(".reqntid") : ptx.index("$L__func_end0")])
    text = re.sub(r"\{\s*\.reg \.b32 tmp;\s*(.*?)tmp(.*?;)\s*\}", r"\1%tmp\2", text)
    lines = []
    for line in map(str.strip, text.splitlines()):
        if line.endswith(":"):
            lines.append(f"{line.lstrip('$')};")
        elif line and line[0] not in ".{}":
            negated, guard, opcode, rest = re.fullmatch(r"(?:@(!?)(%\w+)\s+)?([\w.:]+)\s*(.*);", line).groups()
            code = _instruction(opcode.split("."), [each.strip(" {}\t") for each in rest.split(",")])
            lines.append(f"if ({negated}{_word(guard)}) {{ {code} }}" if guard else code)
    body = "\n".join(lines)
    registers = sorted(set(re.findall(r"\br_(?!tid_|n?ctaid_)\w+", body)))
    return PROGRAM.replace("REGISTERS", ", ".join(registers)).replace("THREADS", threads).replace("BODY", body)


def _instruction(parts, operands):
    """`parts` is the opcode split at its dots, such as ["add", "f32"]. The first operand receives the result."""
    name, kind, target = parts[0], parts[-1], operands[0]
    if name == "ret":
        return "return 1;"
    if name == "bra":
        return f"goto {target.lstrip('$')};"
    if parts[:2] == ["ld", "param"]:
        return f"{_word(target)} = ({_integer(kind)}) parameters[{operands[1].strip('[]').rpartition('_')[2]}];"
    if name in ("ld", "st", "atom", "red") and parts[1] == "global":
        return _memory_access(parts, operands)
    if name == "mov" and len(operands) == 3:
        return _split_or_join(operands)
    if kind == "f32x2":
        return _both_halves(name, operands)
    values = [_read(operand, kind) for operand in operands[1:]]
    if name == "setp" and len(parts) == 3:
        return _write(target, "pred", COMPARISONS[parts[1]].format(*values))
    if name == "selp":
        return _write(target, kind, f"{_read(operands[3], 'pred')} ? {values[0]} : {values[1]}")
    if name == "cvt":
        return _write(target, parts[-2], f"{ROUNDINGS.get(parts[1], '')}({values[0]})")
    if parts[1] in ("wide", "hi"):
        product = f"(__int128) {values[0]} * {values[1]} >> {kind[1:] if parts[1] == 'hi' else 0}"
        return _write(target, "u64", f"({product}) + {_word(operands[3]) if name == 'mad' else 0}")
    return _write(target, kind, _arithmetic(name, kind, values))


def _arithmetic(name, kind, values):
    if name not in EXPRESSIONS:
        raise NotImplementedError(f"The pretend GPU does not know {name}.{kind}. Add it to {__file__}.")
    expression = EXPRESSIONS[name].format(*values)
    return re.sub(r"\b(fma|sqrt)\(", r"\1f(", expression) if kind == "f32" else expression


def _memory_access(parts, operands):
    name, kind = parts[0], parts[-1]
    place = next(operand for operand in operands if operand.startswith("["))
    registers = [operand for operand in operands if operand != place]
    address = " + ".join(_word(term.strip()) for term in place.strip("[]").split("+"))
    count = len(registers) if name in ("ld", "st") else 1
    cells = [f"(({_integer(kind)} *) ({address}))[{lane}]" for lane in range(count)]
    if name == "ld":
        steps = [f"{_word(register)} = {cell};" for register, cell in zip(registers, cells, strict=True)]
    elif name == "st":
        steps = [f"{cell} = {_word(register)};" for register, cell in zip(registers, cells, strict=True)]
    else:
        combined = EXPRESSIONS[parts[-2]].format(_read("%old", kind), _read(registers[-1], kind))
        steps = [f"r_old = {cells[0]};", _write("%new", kind, combined), f"{cells[0]} = r_new;"]
        steps += [f"{_word(registers[0])} = r_old;"] if name == "atom" else []
    return f"CHECK({address}, {count * int(kind[1:]) // 8}) {' '.join(steps)}"


def _split_or_join(operands):
    """mov.b64 {low, high}, whole, or the reverse. 64-bit registers are named %rd."""
    first, second, third = map(_word, operands)
    if operands[0].startswith("%rd"):
        return f"{first} = (uint32_t) {second} | (word) {third} << 32;"
    return f"{first} = (uint32_t) {third}; {second} = {third} >> 32;"


def _both_halves(name, operands):
    """From sm_100 on, one instruction can work on two floats in a 64-bit register."""
    halves = [[f"f32({_word(each)} >> {shift})" for each in operands[1:]] for shift in (0, 32)]
    low, high = (_arithmetic(name, "f32", values) for values in halves)
    return f"{_word(operands[0])} = from_f32({low}) | from_f32({high}) << 32;"


def _word(operand):
    if operand == "_" or operand.startswith("%"):
        return "r_" + operand.lstrip("%").replace(".", "_")
    return f"0x{operand[2:]}ULL" if operand[:2] in ("0f", "0d") else f"({operand}LL)"


def _integer(kind):
    return f"{'' if kind[0] == 's' else 'u'}int{kind[1:]}_t"


def _read(operand, kind):
    if kind == "pred":
        return f"({_word(operand)} & 1)"
    return f"{kind}({_word(operand)})" if kind[0] == "f" else f"(({_integer(kind)}) {_word(operand)})"


def _write(operand, kind, expression):
    if kind == "pred":
        return f"{_word(operand)} = ({expression}) & 1;"
    return f"{_word(operand)} = {f'from_{kind}' if kind[0] == 'f' else f'({_integer(kind)})'}({expression});"
