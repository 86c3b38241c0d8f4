"""What each BPF program uses of the verifier's limits, from workloads/verifier_stats.c."""

import bisect
import re
from typing import NamedTuple

from harness import BUILD

FRAME_ALIGNMENT = 32  # Linux 6.1 rounds each frame up to this, even an empty one
LOOP_BYTES = 24  # added to a frame after the check, when its bpf_loop() is inlined


class Usage(NamedTuple):
    stack_bytes: int
    call_frames: int
    instructions: int
    bytes_before_tail_call: int


LIMITS = Usage(512, 8, 1_000_000, 256)


def program_names():
    skeleton = (BUILD / "generated/programs.skel.h").read_text()
    return re.findall(r"struct bpf_program \*(\w+);", skeleton)


def numbers(word, text):
    return [[*map(int, line.split())] for line in re.findall(rf"^{word} ([\d ]+)$", text, re.M)]


def usage_of(text):
    """As in check_max_stack_depth(): every call counts, be it dead, and every callback."""
    starts, types = zip(*numbers("function", text), strict=True)
    depths = map(int, re.search(r"stack depth ([\d+]+)", text)[1].split("+"))
    live = dict(zip((type_id for (type_id,) in numbers("live", text)), depths, strict=True))

    def function_at(instruction):
        return bisect.bisect_right(starts, instruction) - 1

    looping = {function_at(at) for (at,) in numbers("loop", text)}
    calls = {(function_at(at), function_at(to)) for at, to in numbers("call", text)}

    tail_calling = {function_at(at) for (at,) in numbers("tail", text)}

    def frame_size(function):
        depth = live.get(types[function], 0) - LOOP_BYTES * (function in looping)
        return -(-max(depth, 1) // FRAME_ALIGNMENT) * FRAME_ALIGNMENT

    def deepest(function):
        below = [(0, 0), *(deepest(callee) for caller, callee in calls if caller == function)]
        sizes, frames = zip(*below, strict=True)
        return frame_size(function) + max(sizes), 1 + max(frames)

    def bytes_above(function):
        callers = [caller for caller, callee in calls if callee == function]
        return max((bytes_above(caller) + frame_size(caller) for caller in callers), default=0)

    instructions = int(re.search(r"processed (\d+) insns", text)[1])
    return Usage(*deepest(0), instructions, max(map(bytes_above, tail_calling), default=0))


def read_usages(stats):
    """By program name, which the kernel cuts to 15 characters. Each is the most of any load."""
    assert not re.search(r"^refused ", stats, re.M), stats
    usages = {}
    for text in re.split(r"^program ", stats, flags=re.M)[1:]:
        name, usage = text.split()[0], usage_of(text)
        usages[name] = Usage(*map(max, usage, usages.get(name, usage)))
    return usages
