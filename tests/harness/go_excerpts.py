"""An excerpt of a program of Go 1.20 or later, whose table of functions is made anew."""

import itertools
import struct
from collections import namedtuple

from harness.excerpts import Excerpt, Strings, string_at

TABLE_HEADER = struct.Struct("<9Q")
FUNCTION = struct.Struct("<10I3sB")
INLINED_CALL = struct.Struct("<4I")
Header = namedtuple("Header", "magic count file_count text names units files values functions")
Function = namedtuple(
    "Function",
    "entry name arguments defers sp files lines pcdata_count unit line flags funcdata_count",
)
MODULE_TEXT, MODULE_TYPES, MODULE_GOFUNC, MODULE_WORDS = 22, 37, 40, 56
PCDATA_INLINE_INDEX, FUNCDATA_INLINE_TREE, FUNCDATA_WRAPPED = 2, 3, 7
NONE = 0xFFFFFFFF
BUILD_INFO_SIZE = 64  # up to the end of the version


def words(values):
    return struct.pack(f"<{len(values)}I", *values)


class GoExcerpt(Excerpt):
    def read_functions(self):
        self.pclntab = self.contents(".gopclntab")
        self.old = Header._make(TABLE_HEADER.unpack_from(self.pclntab))
        start = self.sections[".gopclntab"].address
        (module,) = self.find(struct.pack("<2Q", start, start + self.old.names))
        self.module = [self.word(module + 8 * i) for i in range(MODULE_WORDS)]
        # From Go 1.26 the functions' data ends the table, and the module says where that ends.
        ends = self.module[MODULE_GOFUNC + 1 :]
        end = start + len(self.pclntab)
        self.gofunc_at = MODULE_GOFUNC + (ends.index(end) if end in ends else 0)
        self.records = {}
        for i in range(self.old.count):
            entry, record, after = self.words_at(self.old.functions + 8 * i, 3)
            address = self.module[MODULE_TEXT] + entry
            self.records[address] = self.old.functions + record
            name = self.words_at(self.records[address], 2)[1]
            yield address, (string_at(self.pclntab, self.old.names + name), after - entry)

    def words_at(self, offset, count):
        return list(struct.unpack_from(f"<{count}I", self.pclntab, offset))

    def value_list(self, offset):
        """Its bytes, and the values in it."""
        start = at = self.old.values + offset
        numbers = []
        while len(numbers) % 2 or self.pclntab[at] or not numbers:
            size = next(n for n in itertools.count(1) if self.pclntab[at + n - 1] < 0x80)
            numbers.append(sum((self.pclntab[at + n] & 0x7F) << 7 * n for n in range(size)))
            at += size
        changes = [number >> 1 ^ -(number & 1) for number in numbers[::2]]
        return self.pclntab[start : at + 1], {v - 1 for v in itertools.accumulate(changes)} - {-1}

    def keep_tables(self):
        names, files, values, data = Strings(), Strings(), bytearray(1), bytearray()
        units, index, records = [], [], bytearray(FUNCTION.size)
        index_size = 8 * (2 * len(self.kept_functions) + 1)

        def copy_name(offset):
            return names.add(string_at(self.pclntab, self.old.names + offset))

        def copy_values(offset):
            """Returns its new offset, and the values."""
            packed, found = self.value_list(offset) if offset else (b"", set())
            values.extend(packed)
            return offset and len(values) - len(packed), found

        def copy_files(unit, numbers):
            """Units may overlap, where the numbers of their files leave room."""
            base = next(
                base
                for base in itertools.count()
                if not any(units[base + n : base + n + 1] not in ([], [0]) for n in numbers)
            )
            for number in numbers:
                (name,) = self.words_at(self.old.units + 4 * (unit + number), 1)
                units.extend([0] * (base + number + 1 - len(units)))
                units[base + number] = files.add(string_at(self.pclntab, self.old.files + name))
            return base

        def copy_inline_tree(offset, calls):
            tree = self.read(self.module[self.gofunc_at] + offset, calls * INLINED_CALL.size)
            for kind, name, *rest in INLINED_CALL.iter_unpack(tree):
                data.extend(INLINED_CALL.pack(kind, copy_name(name), *rest))
            return len(data) - len(tree)

        for address, (_, size) in sorted(self.kept_functions.items()):
            at = self.records[address]
            old = Function._make(FUNCTION.unpack_from(self.pclntab, at))
            pcdata = self.words_at(at + FUNCTION.size, old.pcdata_count)
            funcdata = self.words_at(at + FUNCTION.size + 4 * len(pcdata), old.funcdata_count)
            file_list, file_numbers = copy_values(old.files)
            new = old._replace(
                name=copy_name(old.name),
                sp=copy_values(old.sp)[0],
                files=file_list,
                lines=copy_values(old.lines)[0],
                unit=copy_files(old.unit, sorted(file_numbers)),
            )
            if len(pcdata) > PCDATA_INLINE_INDEX and pcdata[PCDATA_INLINE_INDEX]:
                pcdata[PCDATA_INLINE_INDEX], calls = copy_values(pcdata[PCDATA_INLINE_INDEX])
                tree = funcdata[FUNCDATA_INLINE_TREE]
                funcdata[FUNCDATA_INLINE_TREE] = copy_inline_tree(tree, max(calls) + 1)
            if len(funcdata) > FUNCDATA_WRAPPED and funcdata[FUNCDATA_WRAPPED] != NONE:
                data.extend(self.read(self.module[self.gofunc_at] + funcdata[FUNCDATA_WRAPPED], 4))
                funcdata[FUNCDATA_WRAPPED] = len(data) - 4
            # A function ends where the next begins, so an empty record stands for those left out.
            index += [old.entry, index_size + len(records), old.entry + size, index_size]
            records += FUNCTION.pack(*new) + words(pcdata + funcdata)

        parts = [names, words(units), files, values, words(index + index[-2:]) + records, data]
        *starts, gofunc, end = itertools.accumulate(map(len, parts), initial=TABLE_HEADER.size)
        header = TABLE_HEADER.pack(self.old.magic, len(index) // 2, 0, 0, *starts)
        self.keep_section(".gopclntab", header + b"".join(parts))
        self.keep_module(gofunc, end)
        self.keep_section(".go.buildinfo", self.contents(".go.buildinfo")[:BUILD_INFO_SIZE])

    def keep_module(self, gofunc, end):
        start, module = self.module[0], list(self.module)
        module[1] = start + TABLE_HEADER.size
        module[self.gofunc_at : self.gofunc_at + 2] = start + gofunc, start + end
        section = ".go.module" if ".go.module" in self.sections else ".noptrdata"
        self.keep_section(section, struct.pack(f"<{MODULE_WORDS}Q", *module))
