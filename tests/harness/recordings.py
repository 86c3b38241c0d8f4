"""A second reader of .pbpf files, written from docs/recording-format.md and sharing no code."""

import ctypes
import struct
import zlib
from collections import defaultdict, namedtuple

from harness import ROOT

VERSION_1 = ROOT / "tests" / "recordings" / "version-1.pbpf"
BATCH_HEADER = struct.Struct("<4sIIIQQQIIII")
KINDS = {1: "cpu_sample", 2: "process", 3: "thread", 4: "exit", 5: "loss", 6: "note"}
KINDS |= dict(enumerate(["call", "zone", "frame", "message", "plot", "probe_cost", "gap"], 9))
KINDS |= dict(enumerate(["coroutine_run", "stall", "coroutine", "await", "census"], 16))
KINDS |= dict(enumerate(["allocation", "free", "heap_end", "gc"], 21))
# In the order of the mask's bits, each with the width of its delta, or 0 for a plain varint.
EVENT_FIELDS = {"stack": 0, "cpu": 0, "pid": 32, "tid": 32, "value": 64} | dict.fromkeys(
    ["flags", "kind", "labels", "text", "count"], 0
)

Batch = namedtuple("Batch", "start end segment is_last last_time event_count")
Frame = namedtuple("Frame", "name module file line address kernel inlined")

zstd = ctypes.CDLL("libzstd.so.1")
zstd.ZSTD_getFrameContentSize.restype = zstd.ZSTD_decompress.restype = ctypes.c_size_t


def unpack(frame):
    size = zstd.ZSTD_getFrameContentSize(frame, ctypes.c_size_t(len(frame)))
    out = ctypes.create_string_buffer(size)
    got = zstd.ZSTD_decompress(out, ctypes.c_size_t(size), frame, ctypes.c_size_t(len(frame)))
    assert got == size
    return out.raw


class Cursor:
    def __init__(self, data):
        self.data, self.at = data, 0

    def __bool__(self):
        return self.at < len(self.data)

    def varint(self):
        value = shift = 0
        while True:
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value

    def delta(self, previous, width):
        coded = self.varint()
        return (previous + (coded >> 1 ^ -(coded & 1))) % 2**width

    def counted(self):
        size = self.varint()
        self.at += size
        return self.data[self.at - size : self.at]

    def details(self):
        while self:
            tag = self.varint()
            yield tag // 2, self.counted() if tag % 2 else self.delta(0, 64)

    def numbered_values(self):
        while self:
            yield self.varint(), self.counted()


class Segment:
    def __init__(self):
        self.strings, self.modules, self.frames = {0: None}, {0: None}, {}
        self.stacks, self.label_sets = {0: ()}, {0: {}}

    def define(self, kind, body):
        number, strings = body.varint(), self.strings
        name = file = line = address = frame = 0
        while body:
            if kind == 0:
                strings[number] = body.counted().decode()
            elif kind == 1:
                self.modules[number] = [strings[body.varint()] for _ in range(3)][0]
            elif kind == 2:
                flags, module = body.varint(), self.modules[body.varint()]
                name, file, line = (body.delta(previous, 32) for previous in (name, file, line))
                address = body.delta(address, 64)
                place = strings[name], module, strings[file], line, address
                self.frames[number] = Frame(*place, bool(flags & 1), bool(flags & 2))
            elif kind == 3:
                caller = self.stacks[number - body.varint()]
                frame = body.delta(frame, 32)
                self.stacks[number] = (*caller, self.frames[frame])
            else:
                pairs = [(body.varint(), body.varint()) for _ in range(body.varint())]
                self.label_sets[number] = {strings[key]: strings[value] for key, value in pairs}
            number += 1

    def events(self, body, start_time):
        event = dict.fromkeys(EVENT_FIELDS, 0) | {"time": start_time, "address": 0}
        while body:
            mask = body.varint()
            event["time"] = body.delta(event["time"], 64)
            for bit, (field, width) in enumerate(EVENT_FIELDS.items()):
                if mask >> bit & 1:
                    event[field] = body.delta(event[field], width) if width else body.varint()
            event["details"] = dict(Cursor(body.counted()).details()) if mask & 1024 else {}
            if mask & 2048:
                event["address"] = body.delta(event["address"], 64)
            event["age"] = body.varint() if mask & 4096 else 0
            if event["kind"] in KINDS:
                yield event | {
                    "kind": KINDS[event["kind"]],
                    "stack": self.stacks[event["stack"]],
                    "labels": self.label_sets[event["labels"]],
                    "text": self.strings[event["text"]],
                    "count": event["count"] or 1,
                }


class Recording:
    """The whole batches of a file that may be cut short, but is not damaged."""

    def __init__(self, path):
        data = path.read_bytes()
        magic, version, size = struct.unpack_from("<8sII", data)
        (self.checksum,) = struct.unpack_from("<I", data, 16 + size)
        assert (magic, version) == (b"\x89PBPF\r\n\x1a", 1)
        assert self.checksum == zlib.crc32(data[: 16 + size])
        self.fields = dict(Cursor(data[16 : 16 + size]).numbered_values())
        self.start_time = int.from_bytes(self.fields[1], "little")
        self.batches, self.events = [], []
        self.read_batches(data, 20 + size)
        self.events.sort(key=lambda event: event["time"])
        self.samples = [event for event in self.events if event["kind"] == "cpu_sample"]

    def read_batches(self, data, at):
        segments = defaultdict(Segment)
        while at + BATCH_HEADER.size <= len(data):
            header = BATCH_HEADER.unpack_from(data, at)
            magic, number, segment, flags, _, last_time, before, count, size, crc, own_crc = header
            end = at + BATCH_HEADER.size + size
            if end > len(data):
                break
            assert (magic, number, before) == (b"\xb7BAT", len(self.batches), len(self.events))
            assert own_crc == zlib.crc32(data[at : at + 52], self.checksum)
            assert crc == zlib.crc32(data[end - size : end])
            for kind, body in Cursor(unpack(data[end - size : end])).numbered_values():
                if kind < 5:
                    segments[segment].define(kind, Cursor(body))
                elif kind == 5:
                    self.events += segments[segment].events(Cursor(body), self.start_time)
            self.batches.append(Batch(at, end, segment, bool(flags & 1), last_time, count))
            at = end
