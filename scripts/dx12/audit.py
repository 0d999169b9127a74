#!/usr/bin/env python3
"""Checks that FXC's output has the barriers, atomics and stores of its source, in the files that recorder.c wrote."""

import argparse
import re
import sys
from functools import cache
from pathlib import Path

# A kind of write, and the buffer that it goes to.
Write = tuple[str, str]

WORKGROUP = "workgroup memory"
# A store to part of a word is written as all three of these, and constants often leave only some of them.
STORES = {"Exchange", "And", "Or", "exch", "and", "or"}

FUNCTION = re.compile(r"^\w+ (\w+)\([^\n]*\)\s*\{(.*?)^\}", re.MULTILINE | re.DOTALL)
# naga writes an atomic load as an `or` with zero.
SOURCE_LOAD = re.compile(r"InterlockedOr\(.*, 0, \w+\);")
OUTPUT_LOAD = re.compile(r"atomic_or .*, l\(0\)$", re.MULTILINE)
OUTPUT_WRITE = re.compile(r"^ *(?:store_\w+|(?:imm_)?atomic_[iu]?(\w+)(?: r\d+\.\w,)?) ([Ug]\d+)", re.MULTILINE)
# The width of a bit field, and a constant that is put into it.
OUTPUT_CONSTANT_FIELD = re.compile(r"bfi \S+, l\((\d+)\), l\(\d+\), l\((\d+)\)")
OUTPUT_BINDING = re.compile(r"^// (\w+) +UAV .* (U\d+) ", re.MULTILINE)


def write(atomic: str, buffer: str) -> Write:
    return f"atomic {atomic.lower()}" if atomic and atomic not in STORES else "store", buffer or WORKGROUP


def source_effects(hlsl: str) -> tuple[int, set[Write]]:
    """The barriers and the writes of `main`, with every call inlined."""
    bodies = dict(FUNCTION.findall(SOURCE_LOAD.sub("", hlsl)))
    shared = set(re.findall(r"^groupshared \w+ (\w+)", hlsl, re.MULTILINE))

    @cache
    def effects(function: str) -> tuple[int, set[Write]]:
        body = bodies[function]
        barriers = body.count("GroupMemoryBarrierWithGroupSync")
        writes = {write("", buffer) for buffer in re.findall(r"(\w+)\.Store", body)}
        writes |= {write(atomic, buffer) for buffer, atomic in re.findall(r"(?:(\w+)\.)?Interlocked(\w+)", body)}
        if shared.intersection(re.findall(r"^ *(\w+)\b[^=\n]* = ", body, re.MULTILINE)):
            writes.add(write("", WORKGROUP))
        for callee in re.findall(r"(\w+)\(", body):
            if callee in bodies:
                barriers += effects(callee)[0]
                writes |= effects(callee)[1]
        return barriers, writes

    return effects("main")


def output_effects(listing: str) -> tuple[int, set[Write]]:
    buffers = {register: name for name, register in OUTPUT_BINDING.findall(listing)}
    instructions = OUTPUT_WRITE.findall(OUTPUT_LOAD.sub("", listing))
    return listing.count("sync_g_t"), {write(atomic, buffers.get(register, WORKGROUP)) for atomic, register in instructions}


def losses(hlsl: str, listing: str) -> list[str]:
    """Writes are not counted, since a compiler may merge them or find some of them unreachable."""
    (barriers, writes), (kept_barriers, kept_writes) = source_effects(hlsl), output_effects(listing)
    lost = [f"every {kind} to {buffer}" for kind, buffer in sorted(writes - kept_writes)]
    if kept_barriers < barriers:
        lost.append(f"{barriers - kept_barriers} of {barriers} barriers")
    if any(int(constant) >> int(width) for width, constant in OUTPUT_CONSTANT_FIELD.findall(listing)):
        lost.append("a digit, as in known_bits.hlsl")
    return lost


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path, help="the folder of sources and listings")
    parser.add_argument("log", type=Path, help="the hashes of the shaders to check, one to a line")
    options = parser.parse_args()
    seconds: dict[Path, float] = {}
    failed = 0
    for name in sorted(set(options.log.read_text().split())):
        source = options.records / f"{name}.hlsl"
        listing = source.with_suffix(".asm").read_text()
        seconds[source] = float(re.findall(r"// seconds: (\S+)", listing)[0])
        if lost := losses(source.read_text(), listing):
            print(f"FAIL {source}: FXC left out {', '.join(lost)}")
            failed += 1
    for source in sorted(seconds, key=seconds.__getitem__)[-3:]:
        print(f"FXC took {seconds[source]:.1f} s for {source}")
    print(f"audit: {len(seconds) - failed} passed, {failed} failed")
    return 1 if failed or not seconds else 0


if __name__ == "__main__":
    sys.exit(main())
