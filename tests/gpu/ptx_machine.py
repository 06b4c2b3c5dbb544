"""Runs PTX, the assembly of a GPU, on this process's memory, one thread after another.

It knows the instructions that our kernels compile to, as NVIDIA's PTX ISA defines them, and fails
on any other. It also fails on an access that is misaligned or outside the kernel's arrays.
"""

import ctypes
import operator
import re
import struct
from fractions import Fraction
from functools import cache

HOPPER = (9, 0)  # the compute capability of an H100
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
OPERATIONS = {
    "mov": lambda a: a,
    "cvta": lambda a: a,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "fma": lambda a, b, c: float(Fraction(a) * Fraction(b) + Fraction(c)) or a * b + c,
    "div": lambda a, b: a / b if isinstance(a, float) else int(Fraction(a, b)),
    "neg": operator.neg,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "shl": lambda a, b: a << min(b % 2**32, 64),
    "shr": lambda a, b: a >> min(b % 2**32, 64),
    "popc": int.bit_count,
    "selp": lambda a, b, condition: a if condition else b,
    "bfi": lambda a, b, offset, size: b & ~((2**size - 1) << offset) | (a % 2**size) << offset,
    "prmt": lambda a, b, picks: sum(
        (b << 32 | a).to_bytes(8, "little")[picks >> 4 * i & 15] << 8 * i for i in range(4)
    ),
}


def get_bit_width(kind):
    return 1 if kind == "pred" else int(kind[1:])


def decode(bits, kind):
    """A register's bits as a number of this type."""
    size = get_bit_width(kind)
    bits %= 2**size
    if kind[0] == "f":
        return struct.unpack("<f" if size == 32 else "<d", bits.to_bytes(size // 8, "little"))[0]
    return bits - 2**size if kind[0] == "s" and bits >> size - 1 else bits


def encode(number, kind):
    if kind[0] == "f":
        return int.from_bytes(struct.pack("<f" if kind == "f32" else "<d", number), "little")
    return decode(int(number), kind)


@cache
def parse_ptx(ptx):
    """The kernel's parameters, constant arrays, labels and instructions."""
    head, _, body = ptx.partition(".entry")[2].partition("{")
    tables = {
        name: ctypes.create_string_buffer(bytes(map(int, re.findall(r"\d+", data))), int(size))
        for name, size, data in re.findall(r"\.const .*\.b8 (\S+)\[(\d+)\](.*)", ptx)
    }
    labels, program = {}, []
    for line in map(str.strip, re.sub(r"//.*", "", body).splitlines()):
        if line.endswith(":"):
            labels[line[:-1]] = len(program)
        elif match := re.fullmatch(r"(?:@(!?)(\S+)\s+)?([a-z]\S*)\s*(.*);", line):
            negated, guard, opcode, operands = match.groups()
            operands = re.findall(r"\{.*?\}|[^,\s]+", operands)
            program.append((guard, bool(negated), opcode.split("."), operands))
        else:
            assert line in ("", "{", "}") or line.startswith((".reg", ".pragma")), line
    return re.findall(r"\.param \S+ (\w+)", head), tables, labels, program


class Machine:
    """`arrays` are (address, size in bytes). `stores` counts the store instructions that ran."""

    def __init__(self, arrays):
        self.arrays, self.stores = list(arrays), 0

    def launch(self, ptx, blocks, threads, arguments):
        parameters, tables, labels, program = parse_ptx(ptx)
        addresses = {name: ctypes.addressof(table) for name, table in tables.items()}
        self.arrays += [(addresses[name], len(table)) for name, table in tables.items()]
        registers = addresses | dict(zip(parameters, arguments, strict=True))
        for row in range(blocks * threads):
            location = {"%tid.x": row % threads, "%ctaid.x": row // threads, "%ntid.x": threads}
            self.registers = registers | location
            self.run(labels, program)

    def run(self, labels, program):
        offset = 0
        while True:
            guard, negated, opcode, operands = program[offset]
            offset += 1
            if guard and self.registers[guard] == negated:
                continue
            if opcode[0] == "ret":
                return
            if opcode[0] == "bra":
                offset = labels[operands[0]]
            elif opcode[0] in ("ld", "st"):
                self.access(opcode, *operands)
            else:
                self.compute(opcode, *operands)

    def read(self, operand):
        if operand in self.registers:
            return self.registers[operand]
        if operand[0] == "{":  # two halves
            low, high = re.findall(r"%\w+", operand)
            size = 16 if low.startswith("%rs") else 32
            return self.read(low) % 2**size | self.read(high) << size
        return (
            int(operand[2:], 16)
            if operand[:2].lower() in ("0f", "0d")
            else int(operand.rstrip("U"), 0)
        )

    def compute(self, opcode, target, *sources):
        name, kind = opcode[0], opcode[-1]
        values = [decode(self.read(source), kind) for source in sources]
        if name == "setp":
            result, kind = COMPARISONS[opcode[1]](*values), "pred"
        elif name == "cvt":
            result, kind = values[0], opcode[-2]
        else:
            result = OPERATIONS[name](*values)
        if "wide" in opcode:
            kind = f"{kind[0]}{2 * get_bit_width(kind)}"
        elif "hi" in opcode:
            result >>= get_bit_width(kind)
        assert target[0] == "%", target
        self.registers[target] = encode(result, kind)

    def access(self, opcode, first, second):
        location, data = (second, first) if opcode[0] == "ld" else (first, second)
        base, _, offset = location.strip("[]").partition("+")
        kind, items = opcode[-1].replace("f", "b"), data.strip("{}").split(", ")
        if "param" in opcode:
            self.registers[data] = decode(self.registers[base], kind)
            return
        address, size = (self.read(base) + int(offset or 0)) % 2**64, get_bit_width(kind) // 8
        total_size = size * len(items)
        assert address % total_size == 0, "misaligned"
        assert any(start <= address <= start + length - total_size for start, length in self.arrays)
        self.stores += opcode[0] == "st"
        for offset, item in zip(range(address, address + total_size, size), items, strict=True):
            if opcode[0] == "st":
                ctypes.memmove(offset, (self.read(item) % 256**size).to_bytes(size, "little"), size)
            else:
                bits = int.from_bytes(ctypes.string_at(offset, size), "little")
                self.registers[item] = decode(bits, kind)
