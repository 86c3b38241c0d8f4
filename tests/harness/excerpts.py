"""Cuts an x86-64 binary down to chosen functions and data, as a seed for fuzzing.

An excerpt is an ELF file in which what is kept has its old address. Of the symbols, unwind data
and relocations it has only those of the kept parts. So it is quick to read, and nearly each of its
bytes is read.
"""

import functools
import re
import struct
from collections import defaultdict, namedtuple

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
RELOCATION = struct.Struct("<QQQ")
Segment = namedtuple("Segment", "type flags offset address physical size memory_size alignment")
Section = namedtuple("Section", "name type flags address offset size link info alignment stride")

PT_LOAD = 1
STT_FUNC = SHT_SYMTAB = 2
SHT_DYNSYM = 11
SHT_STRTAB, SHT_NOBITS, GLOBAL_FUNCTION, R_X86_64_RELATIVE = 3, 8, 0x12, 8
# A call, a jump, or a mov or lea that is relative to rip. Some matches are by chance.
REFERENCE = re.compile(
    rb"(?:[\xe8\xe9]|[\x8b\x8d][\x05\x0d\x15\x1d\x25\x2d\x35\x3d])(?=(.{4}))", re.S
)
JUMP = re.compile(rb"(?:\xe9|\x0f[\x80-\x8f])(?=(.{4}))", re.S)


def string_at(data, offset):
    return bytes(data[offset : data.index(0, offset)])


class Strings(bytearray):
    """A table of strings, which begins with the empty one."""

    def __init__(self):
        super().__init__(1)

    def add(self, string):
        if string + b"\0" not in self or self[self.rindex(string + b"\0") - 1]:
            self.extend(string + b"\0")
        return self.rindex(string + b"\0")


class Excerpt:
    """Keep some parts, and take bytes() of it."""

    def __init__(self, path):
        self.image = bytearray(path.read_bytes())
        self.header = HEADER.unpack_from(self.image)
        segments_at, sections_at, *_, segment_count, _, section_count, names = self.header[5:]
        segments = map(Segment._make, self.table(SEGMENT, segments_at, segment_count))
        self.segments = [segment for segment in segments if segment.type == PT_LOAD]
        sections = [*map(Section._make, self.table(SECTION, sections_at, section_count))]
        self.sections = {
            string_at(self.image, sections[names].offset + section.name).decode(): section
            for section in sections
        }
        self.relocations = [*RELOCATION.iter_unpack(self.contents(".rela.dyn"))]
        self.pointers = {at: to for at, kind, to in self.relocations if kind == R_X86_64_RELATIVE}
        self.unwind_entries = dict(self.read_unwind_entries())
        self.functions = dict(self.read_functions())  # by address: a name and a size
        self.kept_ranges, self.kept_sections, self.kept_functions = [], {}, {}
        self.kept_exports = {}

    def table(self, row, offset, count):
        return row.iter_unpack(self.image[offset : offset + count * row.size])

    def contents(self, name):
        section = self.sections.get(name)
        return bytes(self.image[section.offset : section.offset + section.size]) if section else b""

    def read_unwind_entries(self):
        """By each function's address: its size, its FDE and its CIE."""
        frames, at = self.contents(".eh_frame"), 0

        def entry(start):
            return frames[start : start + 4 + struct.unpack_from("<I", frames, start)[0]]

        while at < len(frames) and len(entry(at)) > 4:
            to_cie, to_code, size = struct.unpack_from("<IiI", frames, at + 4)
            if to_cie:
                address = self.sections[".eh_frame"].address + at + 8 + to_code
                yield address, (size, entry(at), entry(at + 4 - to_cie))
            at += len(entry(at))

    def read_functions(self):
        for address, (size, *_) in self.unwind_entries.items():
            yield address, (b"", size)
        names = self.contents(".strtab")
        for name, info, _, _, address, size in SYMBOL.iter_unpack(self.contents(".symtab")):
            if info & 0xF == STT_FUNC and size:
                yield address, (string_at(names, name), size)

    def segment_at(self, address):
        return next((s for s in self.segments if 0 <= address - s.address < s.size), None)

    def span(self, address, size):
        segment = self.segment_at(address)
        start = segment.offset + address - segment.address
        return slice(start, min(start + size, segment.offset + segment.size))

    def read(self, address, size):
        return bytes(self.image[self.span(address, size)])

    def word(self, address):
        return self.pointers.get(address) or int.from_bytes(self.read(address, 8), "little")

    def find(self, wanted):
        """The addresses of these bytes."""
        return [
            segment.address + match.start()
            for segment in self.segments
            for match in re.finditer(re.escape(wanted), self.read(segment.address, segment.size))
        ]

    def pointers_to(self, address):
        if self.pointers:
            return [at for at, to in self.pointers.items() if to == address]
        return self.find(struct.pack("<Q", address))

    def references(self, function, form=REFERENCE):
        """The addresses that its code takes, loads from or goes to."""
        for match in form.finditer(self.read(function, self.functions[function][1])):
            address = function + match.end(1) + int.from_bytes(match[1], "little", signed=True)
            if self.segment_at(address):
                yield address

    @functools.cached_property
    def users(self):
        """By address, the functions that refer to it."""
        users = defaultdict(set)
        for function in self.functions:
            for address in self.references(function):
                users[address].add(function)
        return users

    def named(self, pattern):
        """The addresses of the functions whose symbols match."""
        return [at for at, (name, _) in self.functions.items() if re.search(pattern, name.decode())]

    def cold_parts(self, function):
        """Without symbols, all that it jumps into."""
        targets = set(self.references(function, JUMP))
        for at, (name, size) in self.functions.items():
            if (not name or b".cold" in name) and any(at <= to < at + size for to in targets):
                yield at

    def keep(self, address, size):
        self.kept_ranges.append((address, address + len(self.read(address, size))))

    def keep_functions(self, addresses):
        for function in addresses:
            for part in [function, *self.cold_parts(function)]:
                self.kept_functions[part] = self.functions[part]
                self.keep(part, self.functions[part][1])

    def keep_export(self, wanted):
        """Keeps a dynamic symbol, and returns its address."""
        names = self.contents(".dynstr")
        for name, *symbol in SYMBOL.iter_unpack(self.contents(".dynsym")):
            if string_at(names, name) == wanted:
                self.kept_exports[wanted] = symbol
                return symbol[3]
        raise KeyError(wanted)

    def keep_section(self, name, contents):
        """The contents take the place of the section's own, and may not be longer."""
        address = self.sections[name].address
        self.image[self.span(address, len(contents))] = contents
        self.kept_sections[name] = self.sections[name]._replace(size=len(contents))
        self.keep(address, len(contents))

    def keep_tables(self):
        frames, cies = bytearray(), {}
        for address in sorted(self.kept_functions.keys() & self.unwind_entries.keys()):
            _, fde, cie = self.unwind_entries[address]
            if cie not in cies:
                cies[cie] = len(frames)
                frames += cie
            to_code = address - (self.sections[".eh_frame"].address + len(frames) + 8)
            frames += fde[:4] + struct.pack("<Ii", len(frames) + 4 - cies[cie], to_code) + fde[12:]
        relocations = b"".join(
            RELOCATION.pack(*relocation)
            for relocation in self.relocations
            if any(start <= relocation[0] < end for start, end in self.kept_ranges)
        )
        for name, contents in {".eh_frame": frames, ".rela.dyn": relocations}.items():
            if contents:
                self.keep_section(name, contents)

    def merged_ranges(self):
        """A gap that is smaller than a segment's header is kept too."""
        merged = []
        for start, end in sorted(self.kept_ranges):
            is_near = merged and start - merged[-1][1] < SEGMENT.size
            if is_near and self.segment_at(start) == self.segment_at(merged[-1][0]):
                merged[-1][1] = max(merged[-1][1], end)
            else:
                merged.append([start, end])
        return merged

    def __bytes__(self):
        self.keep_tables()
        ranges = self.merged_ranges()
        file = bytearray(HEADER.size + len(ranges) * SEGMENT.size)
        names, sections = Strings(), [bytes(SECTION.size)]

        def append(contents):
            file.extend(bytes(-len(file) % 8) + contents)
            return len(file) - len(contents)

        def add_section(name, section):
            sections.append(SECTION.pack(*section._replace(name=names.add(name.encode()))))

        def add_unloaded(name, kind, contents, link=0):
            add_section(
                name, Section(0, kind, 0, 0, append(contents), len(contents), link, 0, 8, 0)
            )

        # Symbols need a section, but code is read through the segments.
        add_section(".text", self.sections[".text"]._replace(type=SHT_NOBITS, offset=0))
        for i, (start, end) in enumerate(ranges):
            offset, size = append(self.read(start, end - start)), end - start
            segment = Segment(
                PT_LOAD, self.segment_at(start).flags, offset, start, 0, size, size, 1
            )
            SEGMENT.pack_into(file, HEADER.size + i * SEGMENT.size, *segment)
            for name, section in self.kept_sections.items():
                if start <= section.address < end:
                    add_section(name, section._replace(offset=offset + section.address - start))
        if ".symtab" in self.sections:
            strings = Strings()
            symbols = b"".join(
                SYMBOL.pack(strings.add(name), GLOBAL_FUNCTION, 0, 1, address, size)
                for address, (name, size) in self.kept_functions.items()
            )
            add_unloaded(".strtab", SHT_STRTAB, strings)
            add_unloaded(".symtab", SHT_SYMTAB, symbols, link=len(sections) - 1)
        if self.kept_exports:
            strings = Strings()
            symbols = b"".join(
                SYMBOL.pack(strings.add(name), *symbol)
                for name, symbol in self.kept_exports.items()
            )
            add_unloaded(".dynstr", SHT_STRTAB, strings)
            add_unloaded(".dynsym", SHT_DYNSYM, symbols, link=len(sections) - 1)
        names.add(b".shstrtab")
        add_unloaded(".shstrtab", SHT_STRTAB, names)
        places = HEADER.size, append(b"".join(sections))
        sizes = HEADER.size, SEGMENT.size, len(ranges), SECTION.size, len(sections)
        HEADER.pack_into(file, 0, *self.header[:5], *places, 0, *sizes, len(sections) - 1)
        return bytes(file)
