"""What the programs under test are built for: this machine, or with a sysroot arm64."""

import os
import re
import subprocess
from pathlib import Path

SYSROOT = Path(os.environ.get("PROFBPF_SYSROOT", "/"))
IS_ARM64 = Path("/") != SYSROOT
DEBIAN_NAME = "arm64" if IS_ARM64 else "amd64"
APT_ENVIRONMENT = os.environ | ({"APT_CONFIG": str(SYSROOT / "apt/settings")} if IS_ARM64 else {})
SYSTEM_CALL_ENTRY = "el0t_64_sync" if IS_ARM64 else "entry_SYSCALL_64_after_hwframe"

CROSS_FLAGS = ["-mbranch-protection=standard"]
QEMU = ["qemu-system-aarch64", "-machine", "virt,acpi=off"] if IS_ARM64 else ["qemu-system-x86_64"]
USUAL_CPU = "cortex-a72,pmu=off" if IS_ARM64 else "qemu64"
# It signs return addresses and counts cycles, and is half as fast.
NEWEST_ARM_CPU = "max,pauth-impdef=on,sve=off,sme=off"
CONSOLE = "ttyAMA0" if IS_ARM64 else "ttyS0"
UNWINDER = f"/lib/{'aarch64' if IS_ARM64 else 'x86_64'}-linux-gnu/libgcc_s.so.1"  # for pthread_exit
LIBRARY_DIRECTORIES = ["/lib", "/lib/aarch64-linux-gnu", "/usr/lib/aarch64-linux-gnu"]


def here(path):
    """Where the file is that a guest is to have at that path."""
    foreign = SYSROOT / Path(path).relative_to("/")
    return foreign if foreign.exists() else Path(path)


def with_libraries(program):
    if not IS_ARM64:
        listed = subprocess.run(["ldd", program], text=True, capture_output=True).stdout
        return [str(program), *re.findall(r"(/\S+) \(0x", listed)]
    found = [str(program)]
    for path in found:
        listed = subprocess.run(
            ["readelf", "-d", here(path)], text=True, capture_output=True
        ).stdout
        for name in re.findall(r"Shared library: \[(.*)\]", listed):
            places = [f"{directory}/{name}" for directory in LIBRARY_DIRECTORIES]
            found += [place for place in places if here(place).exists() and place not in found]
    return found
