"""Checks that includes point only to lower layers, and that each library stays in its layer."""

import re
import sys
from pathlib import Path

LAYERS = [
    ["base", "preload"],
    ["model", "os"],
    ["binary", "recording", "analysis"],
    ["process", "format"],
    ["planner"],
    ["runtime"],
    ["collect"],
    ["pipeline"],
    ["daemon", "tui"],
    ["cli"],
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}

ONLY_USER_OF = {
    r"gelf\.h|libelf\.h|dwarf\.h|elfutils/|Zydis/|libiberty/": "binary",
    r"bpf/|\w+\.skel\.h": "collect",
    r"protobuf-c/|\w+\.pb-c\.h|sqlite3\.h": "format",
    r"(ncursesw/)?n?curses\.h": "tui",
    r"curl/|microhttpd\.h": "daemon",
    r"argp\.h": "cli",
}


def faults_in(path):
    folder = path.parts[1]
    if folder not in LEVELS:
        yield f"user/{folder} is not a known layer"
        return
    text = path.read_text()
    for included in re.findall(r'^#include [<"](.*?)[>"]', text, re.MULTILINE):
        other = included.split("/")[0]
        if other != folder and LEVELS.get(other, -1) >= LEVELS[folder]:
            yield f"{included} is not in a lower layer"
        for pattern, owner in ONLY_USER_OF.items():
            if re.match(pattern, included) and folder != owner:
                yield f"{included} is for user/{owner} alone"
    if folder != "cli" and re.search(r"\bexit\(|\bstderr\b", text):
        yield "only user/cli prints errors or exits"


def main():
    faults = [f"{path}: {f}" for path in Path("user").rglob("*.[ch]") for f in faults_in(path)]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
