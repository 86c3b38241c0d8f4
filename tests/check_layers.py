"""Checks the design in docs/architecture.md: what may include what, and who may name a plug."""

import re
import sys
from pathlib import Path

LAYERS = [
    ["base", "preload"],
    ["model", "os"],
    ["binary", "recording", "analysis"],
    ["process", "output"],
    ["planner", "import"],
    ["collect"],
    ["pipeline"],
    ["features"],
    ["runtimes"],
    ["options"],
    ["daemon", "tui"],
    ["cli"],
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
USERS_OF_OUTPUT = {"output", "import", "options", "daemon", "tui", "cli"}
# Its public header names every kind of event.
PUBLIC_READER = Path("user/recording/public_reader.c")

ONLY_USER_OF = {
    r"gelf\.h|libelf\.h|dwarf\.h|elfutils/|Zydis/|libiberty/": ["binary"],
    r"bpf/|\w+\.skel\.h": ["collect", "features"],
    r"protobuf-c/|\w+\.pb-c\.h": ["output", "import"],
    r"sqlite3\.h": ["output"],
    r"(ncursesw/)?n?curses\.h": ["tui"],
    r"curl/|microhttpd\.h": ["daemon"],
    r"argp\.h": ["cli"],
}

# The words that give a plug away, in code or in comments. Its folder's name always does.
MAX_NAMING_FILES = 4
WORDS = {
    "cpu": r"CPU_SAMPLE|--no-cpu|lacks_cpu",
    "waits": r"(?i:off.cpu)|(EVENT|RECORD)_WAIT|wait_kind|has_waits",
    "labels": r"label_(source|record)|RECORD_\w*LABELS",
    "calls": r"EVENT_CALL|--calls|has_calls|struct calls\b",
    "zones": r"(?i)(?<!time.)(?<!time)(?<!red.)(?<!tm_)zone",
    "coroutines": r"(?i:corout)|--coro\b|EVENT_(RUN|STALL|AWAIT|CENSUS)\b",
    "awaits": r"--awaits|EVENT_TASK_TIME|task_wall|task_reader",
    "dump": r"EVENT_(TASK|THREAD)_STATE",
    "heap": r"(?i:(?<![c[])heap|alloc_mode)|--alloc\b|EVENT_(ALLOCATION|FREE|GC)\b",
    "go": r"\bGo\b(?!-Pprof)|(?i:gorout)|(\b|_)(go|GO)_|_(go|GO)\b",
    "python": r"(?i)python|asyncio",
    "tokio": r"(?i)tokio",
    "cxx20": r"(?i)c\+\+20",
    "nim": r"(?i)\bnim\b|chronos",
    "fibers": r"(?i:fiber)|[Bb]oost|(swap|make|set)context",
    "malloc": r"(?i)(je|tc|mi)malloc",
    "hotspot": r"(?i)java(?!script)|jvm|hotspot",
    "v8": r"(?i)\bv8\b|node\.js",
}


def plug_of(path):
    """Such as ("features", "heap"), for a file in that folder of user/."""
    parts = path.parts
    return parts[1:3] if parts[1] in ("features", "runtimes") and len(parts) > 3 else None


def may_include_plug(path, included):
    kind, name, header = included.split("/", 2)
    is_public = kind == "features" and header in (f"{name}.h", "events.h", "hooks.h")
    is_reader = path == PUBLIC_READER and header == "events.h"
    return plug_of(path) == (kind, name) or (is_public and (plug_of(path) or is_reader))


def faults_in(path):
    folder = path.parts[1]
    if folder not in LEVELS:
        yield f"user/{folder} is not a known layer"
        return
    text = path.read_text()
    for included in re.findall(r'^#include [<"](.*?)[>"]', text, re.MULTILINE):
        other = included.split("/")[0]
        if other in ("features", "runtimes"):
            if not may_include_plug(path, included):
                yield f"{included} is private to its folder"
        elif other != folder and LEVELS.get(other, -1) >= LEVELS[folder]:
            yield f"{included} is not in a lower layer"
        elif other == "output" and folder not in USERS_OF_OUTPUT:
            yield f"{included} belongs to an output"
        for pattern, owners in ONLY_USER_OF.items():
            if re.match(pattern, included) and folder not in owners:
                yield f"{included} is for {' and '.join(owners)} alone"
    if folder != "cli" and re.search(r"\bexit\(|\bstderr\b", text):
        yield "only user/cli prints errors or exits"


def may_name(path, kind, name):
    """A plug's own files do, in BPF too. A feature is also named by the plugs that build on it."""
    is_own = name in (*path.parts[:-1], path.stem) and (path.parts[0] != "user" or plug_of(path))
    is_own = is_own or (name, path.parts[1]) == ("heap", "preload")
    return is_own or (kind == "feature" and (plug_of(path) or is_bpf_of_plug(path)))


def is_bpf_of_plug(path):
    plugs = {folder.name for folder in Path("user").glob("*/*/") if plug_of(folder / "any")}
    return path.parts[0] != "user" and plugs & {*path.parts[:-1], path.stem}


def naming_faults():
    endings = {".c", ".h", ".js", ".html", ".css", ".proto"}
    files = [path for top in ("user", "bpf", "include") for path in Path(top).rglob("*")]
    texts = {path: path.read_text() for path in sorted(files) if path.suffix in endings}
    for kind in ("feature", "runtime"):
        for name in sorted(path.parent.name for path in Path("user").glob(f"{kind}s/*/{kind}.c")):
            words = re.compile(WORDS.get(name, rf"(?i)\b{name}\b"))
            plug = re.compile(rf"\b{name}_{kind}\b|{kind}s/{name}/|ROW\({name}\)")
            naming = [
                str(path)
                for path, text in texts.items()
                if (words.search(text) or plug.search(text)) and not may_name(path, kind, name)
            ]
            if len(naming) > MAX_NAMING_FILES:
                yield f"{len(naming)} files outside its folders name {name}: {' '.join(naming)}"


def main():
    faults = [f"{path}: {f}" for path in Path("user").rglob("*.[ch]") for f in faults_in(path)]
    sys.exit("\n".join([*faults, *naming_faults()]) or None)


if __name__ == "__main__":
    main()
