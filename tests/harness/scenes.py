"""Small recordings whose every event a test chooses, so that it knows the exact answers."""

import struct
import zlib

MS = 1_000_000
START_TIME = 1_700_000_000 * 1000 * MS
STRINGS, MODULES, FRAMES, STACKS, LABEL_SETS, EVENTS = range(6)
CPU_SAMPLE, PROCESS, THREAD, LOSS, NOTE = 1, 2, 3, 5, 6
COMPLETE, NO_UNWIND_DATA = 1, 3

HOSTILE_NAMES = [
    "</script><script>window.hacked=1</script>",
    "<!--<script>",
    '<img src=x onerror="window.hacked=1">',
    "&amp; \\\"}],{' ${x} %s%n",
    "__proto__",
    "caf\u00e9 \U0001f525",
]


def varints(*numbers):
    out = bytearray()
    for number in numbers:
        while number >= 0x80:
            out.append(number & 0x7F | 0x80)
            number >>= 7
        out.append(number)
    return bytes(out)


def zigzags(*numbers):
    return varints(*[2 * n if n >= 0 else -2 * n - 1 for n in numbers])


def counted(data):
    data = data.encode() if isinstance(data, str) else data
    return varints(len(data)) + data


def zstd_frame(data):
    """Stored, not compressed."""
    frame = struct.pack("<IBI", 0xFD2FB528, 0xA0, len(data))
    for at in range(0, len(data), 1 << 16):
        block = data[at : at + (1 << 16)]
        frame += (len(block) << 3 | (at + len(block) == len(data))).to_bytes(3, "little") + block
    return frame


class Scene:
    """Times are in ms. A frame is a name, or (name, file, line)."""

    def __init__(self, target="shop", start_time=START_TIME):
        self.target, self.start_time = target, start_time
        self.ids = [{} for _ in range(EVENTS)]
        self.events = []

    def intern(self, kind, row):
        return self.ids[kind].setdefault(row, len(self.ids[kind]) + 1)

    def string(self, text):
        return self.intern(STRINGS, text) if text else 0

    def stack(self, frames):
        stack = 0
        module = self.intern(MODULES, (self.string(self.target), 0, 0))
        for frame in frames:
            name, file, line = frame if isinstance(frame, tuple) else (frame, "", 0)
            row = (module, self.string(name), self.string(file), line)
            stack = self.intern(STACKS, (stack, self.intern(FRAMES, row)))
        return stack

    def add(self, kind, time, pid=0, tid=0, value=0, flags=0, stack=0, labels=0, text=""):
        time = round(time * MS)
        self.events.append((time, pid, tid, value, stack, flags, kind, labels, self.string(text)))

    def process(self, time, pid, name):
        self.add(PROCESS, time, pid, pid, value=self.start_time + time * MS, text=name)
        self.thread(time, pid, pid, name)

    def thread(self, time, pid, tid, name):
        self.add(THREAD, time, pid, tid, text=name)

    def sample(self, time, frames, pid=7, tid=None, weight=10, labels=None, end=COMPLETE):
        pairs = [self.string(text) for pair in (labels or {}).items() for text in pair]
        label_set = self.intern(LABEL_SETS, (len(pairs) // 2, *pairs)) if pairs else 0
        self.add(CPU_SAMPLE, time, pid, tid or pid, weight * MS, end, self.stack(frames), label_set)

    def definitions(self, kind):
        before = (0, 0, 0, 0)
        for row, own in self.ids[kind].items():
            if kind == STRINGS:
                yield counted(row)
            elif kind == FRAMES:
                yield varints(0, row[0]) + zigzags(*[row[i] - before[i] for i in (1, 2, 3)], 0)
            elif kind == STACKS:
                yield varints(own - row[0]) + zigzags(row[1] - before[1])
            else:
                yield varints(*row)
            before = row

    def encoded_events(self):
        before = (0, 0, 0, 0)
        for event in self.events:
            time, *changes = [event[i] - before[i] for i in range(4)]
            yield varints(0x1FD) + zigzags(time) + varints(event[4])
            yield zigzags(*changes) + varints(*event[5:])
            before = event

    def save(self, path, is_whole=True):
        fields = varints(1) + counted(struct.pack("<Q", self.start_time))
        fields += varints(6) + counted(self.target)
        header = b"\x89PBPF\r\n\x1a" + struct.pack("<II", 1, len(fields)) + fields
        sections = [
            varints(kind) + counted(b"\1" + b"".join(self.definitions(kind)))
            for kind in range(EVENTS)
            if self.ids[kind]
        ]
        sections.append(varints(EVENTS) + counted(b"".join(self.encoded_events())))
        stored = zstd_frame(b"".join(sections))
        times = [event[0] for event in self.events] or [0]
        batch = struct.pack("<IIIIQQQ", 0x544142B7, 0, 0, is_whole, min(times), max(times), 0)
        batch += struct.pack("<III", len(self.events), len(stored), zlib.crc32(stored))
        checksums = zlib.crc32(header), zlib.crc32(header + batch)
        path.write_bytes(
            b"".join(
                [header, struct.pack("<I", checksums[0]), batch, struct.pack("<I", checksums[1])]
            )
            + stored
        )
        return path


def convert(host, ending, *sources):
    """The path of what `report` makes of the files, each a Scene, folded text or a path."""
    paths = []
    for i, source in enumerate(sources):
        if isinstance(source, Scene):
            source = source.save(host.directory / f"in{i}.pbpf")
        elif isinstance(source, str):
            (host.directory / f"in{i}.folded").write_text(source)
            source = host.directory / f"in{i}.folded"
        paths.append(source)
    process = host.profbpf("report", *paths, "--view", "run", "-o", f"out.{ending}")
    assert process.returncode == 0, process.stderr
    return host.directory / f"out.{ending}"
