"""Programs that run as usual, but whose section headers lie. The kernel never reads those."""

import shutil
import struct

HEADER = struct.Struct("<IIQQQQIIQQ")
TYPE, OFFSET, SIZE = 1, 4, 5
NOTE = 7


class Forgery:
    def __init__(self, program, path):
        self.path = path
        shutil.copy(program, path)
        data = program.read_bytes()
        (at,), (count, names) = (
            struct.unpack_from("<Q", data, 40),
            struct.unpack_from("<HH", data, 60),
        )
        self.headers = [list(HEADER.unpack_from(data, at + i * HEADER.size)) for i in range(count)]
        strings = data[self.headers[names][OFFSET] :]
        self.by_name = {strings[h[0] :].split(b"\0", 1)[0].decode(): h for h in self.headers}

    def replace(self, name, contents=b"", size=None):
        """Past its contents the section is a hole, which takes no room on the disk."""
        with open(self.path, "ab") as file:
            start = file.tell() + -file.tell() % 8
            file.truncate(start)
            file.write(contents)
            file.flush()
            file.truncate(start + (size or len(contents)))
        self.by_name[name][OFFSET : SIZE + 1] = start, size or len(contents)
        return self

    def save(self):
        with open(self.path, "r+b") as file:
            at = file.seek(-file.seek(0, 2) % 8, 2)
            file.write(b"".join(HEADER.pack(*header) for header in self.headers))
            file.seek(40)
            file.write(struct.pack("<Q", at))
            file.seek(60)
            file.write(struct.pack("<H", len(self.headers)))
        return self.path


def huge_symbols(forgery):
    return forgery.replace(".symtab", size=500_000_016).replace(".strtab", size=500_000_000)


def huge_dwarf(forgery):
    return forgery.replace(".debug_info", b"\xff" * 4 + struct.pack("<QH", 1 << 35, 4), 1 << 36)


def endless_names(forgery):
    """Each of many symbols has one name of megabytes."""
    text = forgery.headers.index(forgery.by_name[".text"])
    symbols = b"".join(struct.pack("<IBBHQQ", 1, 0x12, 0, text, i, 1) for i in range(200_000))
    return forgery.replace(".symtab", symbols).replace(".strtab", b"\0" + b"_" * 8_000_000 + b"\0")


def endless_notes(forgery):
    forgery.replace(".comment", size=1 << 20)
    start = forgery.by_name[".comment"][OFFSET]
    notes = [[0, NOTE, 0, 0, start + 8 * i, 65536, 0, 0, 4, 0] for i in range(60_000)]
    for header in forgery.headers:
        header[TYPE] *= header[TYPE] != NOTE
    forgery.headers += notes
    return forgery


def garbage(forgery):
    for name in (".symtab", ".debug_info", ".debug_abbrev", ".debug_line", ".dynsym"):
        forgery.replace(name, bytes(i * i % 251 for i in range(24_000)))
    return forgery


def hostile_copies(program, directory):
    kinds = [huge_symbols, huge_dwarf, endless_names, endless_notes, garbage]
    return [kind(Forgery(program, directory / kind.__name__)).save() for kind in kinds]
