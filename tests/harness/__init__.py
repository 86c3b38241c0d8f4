"""What the end-to-end tests and the benchmarks share."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PROFBPF_BUILD", ROOT / "build"))
PROFBPF = BUILD / "profbpf"
WORKLOADS = ROOT / "tests" / "workloads"

# Under sudo, profbpf would run each workload as a user who cannot enter root's directories.
for name in ("SUDO_UID", "SUDO_GID", "SUDO_USER"):
    os.environ.pop(name, None)
os.environ["PATH"] += ":/usr/sbin:/sbin"
os.environ["MEASURED"] = "measured"  # see Machine.measured()
