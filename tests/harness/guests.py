"""A machine in QEMU, which runs one of Debian's kernels with busybox and the files sent to it."""

import base64
import contextlib
import functools
import gzip
import os
import re
import select
import shutil
import subprocess
import tarfile
from pathlib import Path

from harness import PROFBPF
from harness.architectures import (
    CONSOLE,
    IS_ARM64,
    QEMU,
    UNWINDER,
    USUAL_CPU,
    here,
    with_libraries,
)
from harness.bounds import Between
from harness.machines import Machine, words

TIMEOUT = 80
# A command that hangs is ended first, so that only a kernel that has died is silent.
COMMAND_TIMEOUT = TIMEOUT - 20
# At fixed addresses, QEMU can use again what it has translated for an earlier process.
BOOT_OPTIONS = ["quiet", "panic=-1", "norandmaps"]
DISK_SIZE = 64 << 20
DISK = "/dev/nvme0n1"
# How an oops, a warning and a stall begin in the kernel's log. Most bring a trace too.
KERNEL_FAULT = re.compile(
    r"\] (WARNING|Oops|Internal error): |\bBUG: |\[ cut here \]|Call [Tt]race:|\bLOCKUP\b"
    r"|detected (expedited )?stall|blocked for more than|private stack"
)

# It reads a command a line from the second serial port. Files come in over a disk, as serial
# ports are slow, and NVMe is the one kind of disk that a cloud kernel has built in.
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t debugfs debugfs /sys/kernel/debug
mount -t cgroup2 cgroup2 /sys/fs/cgroup
ip link set lo up
mount -t devtmpfs devtmpfs /dev
while [ ! -e /dev/nvme0n1 ]; do sleep 0.1; done
exec </dev/PORT >/dev/PORT
stty raw -echo
export MEASURED=measured
echo up
# Not in PID 1, where an orphan's end would interrupt a read, and spoil its line.
(while read -r line; do eval "$line"; done)
echo down
"""


def first_files():
    return {*with_libraries(PROFBPF), UNWINDER, "/bin/busybox"}


def make_initramfs(image, directory):
    root = directory / "root"
    root.mkdir(exist_ok=True)
    (root / "init").write_text(INIT.replace("PORT", "ttyS0" if IS_ARM64 else "ttyS1"))
    (root / "init").chmod(0o755)
    for path in first_files():
        target = root / path.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(here(path), target)
    with open(directory / "initramfs", "wb") as archive:
        subprocess.run("find . | cpio -o -H newc --quiet", shell=True, cwd=root, stdout=archive)
    return directory / "initramfs"


class EmulatorError(Exception):
    """QEMU can go on running the breakpoint with which another CPU has just patched the kernel.
    Linux 6.12 then panics, and 6.1 retries the instruction for ever, without a word."""


class Guest(Machine):
    slowness = 2
    often = ("-F", 999)
    pause = 0.2
    # Or a busy target would double the time that it takes.
    hurry, stop_hurrying = "renice -19 $profiler", "renice 0 $profiler 2>/dev/null"

    def __init__(self, image, directory, build, *boot_options, cpu=USUAL_CPU, cpus=1):
        self.cpu, self.cpus = cpu, cpus
        self.disk = directory / "disk"
        self.console = directory / "console"
        self.tests = 0
        self.perf_hooks = build("perf_hooks.c")
        self.boot = functools.partial(self.start, image, directory, boot_options)
        self.boot()

    def start(self, image, directory, boot_options):
        self.installed, self.files, self.failure = {PROFBPF}, first_files(), None
        with open(self.disk, "wb") as disk:
            disk.truncate(DISK_SIZE)
        self.qemu = subprocess.Popen(
            [
                *(*QEMU, "-accel", "tcg", "-smp", str(self.cpus), "-m", "1G", "-no-reboot"),
                *("-cpu", self.cpu, "-nodefaults", "-display", "none", "-kernel", image),
                *("-initrd", make_initramfs(image, directory)),
                *("-append", " ".join([f"console={CONSOLE}", *BOOT_OPTIONS, *boot_options])),
                *("-serial", f"file:{self.console}", "-chardev", "stdio,id=port"),
                *("-device", f"{'pci' if IS_ARM64 else 'isa'}-serial,chardev=port"),
                *("-drive", f"file={self.disk},if=none,format=raw,id=disk,file.locking=off"),
                *("-device", "nvme,drive=disk,serial=files"),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.times_at_start = self.ran_and_waited()
        try:
            assert self.receive() == "up"
            assert not self.ask(f"{words(self.install(self.perf_hooks))} 2>&1")
        except BaseException:
            self.power_off()
            raise

    def close(self):
        try:
            self.check_log()
        finally:
            self.power_off()

    def check_log(self):
        """Fails if the kernel has told of a fault since the last look, and ends a damaged guest."""
        if self.qemu.returncode is not None:
            return
        log = self.ask("dmesg -c")
        if KERNEL_FAULT.search(log):
            self.power_off()
            kind = EmulatorError if self.is_emulator_s_fault(log) else AssertionError
            raise kind(f"the kernel tells of a fault:\n{log[-20000:]}")

    def is_emulator_s_fault(self, said):
        return self.cpus > 1 and (not said or re.search(r"\bint3: 0000", said))

    def power_off(self):
        if self.qemu.returncode is None:
            self.qemu.kill()
            self.qemu.communicate()

    def give_up(self):
        said = self.console.read_text(errors="replace")
        self.power_off()
        if self.is_emulator_s_fault(said):
            self.failure = EmulatorError(said)
        else:
            self.failure = AssertionError(f"the guest does not answer:\n{said}")
        raise self.failure

    def receive(self):
        line = b""
        while not line.endswith(b"\n"):
            is_ready = select.select([self.qemu.stdout], [], [], TIMEOUT)[0]
            more = is_ready and os.read(self.qemu.stdout.fileno(), 1 << 16)
            if not more:
                self.give_up()
            line += more
        return line.decode().strip()

    def ask(self, command):
        """Runs a command in the guest's own shell, and returns its output."""
        if self.failure:  # a test is tidying up, which must not hide the cause
            raise self.failure
        self.qemu.stdin.write(
            f"{{ {command}; }} >/answer; gzip </answer | base64 -w0; echo\n".encode()
        )
        self.qemu.stdin.flush()
        return gzip.decompress(base64.b64decode(self.receive())).decode(errors="backslashreplace")

    def begin_test(self):
        if self.qemu.returncode is not None:
            self.boot()
        self.tests += 1
        self.times_at_start = self.ran_and_waited()
        self.ask(f"mkdir /tmp/{self.tests}; cd /tmp/{self.tests}")

    def ran_and_waited(self):
        """For how long the emulator's threads have had a CPU of the host's, and waited for one."""
        ran = waited = 0
        for path in Path(f"/proc/{self.qemu.pid}/task").glob("*/schedstat"):
            with contextlib.suppress(OSError):
                first, second, _ = map(int, path.read_text().split())
                ran, waited = ran + first, waited + second
        return ran, waited

    def clock_error(self):
        """An emulated CPU that its host keeps waiting takes no samples, but its clocks go on. The
        part of a test in which it samples may have twice its share of such waits."""
        now = self.ran_and_waited()
        ran, waited = (a - b for a, b in zip(now, self.times_at_start, strict=True))
        return Between(ran / (ran + 2 * max(waited, 0)), 1)

    def install(self, path):
        if path not in self.installed:
            self.installed.add(path)
            files = [name for name in with_libraries(path) if name not in self.files]
            self.files.update(files)
            with open(self.disk, "r+b") as disk:
                with tarfile.open(None, "w", disk, dereference=True) as archive:
                    for name in files:
                        archive.add(here(name), name)
                blocks = disk.tell() // 65536 + 1
            # By itself, tar would read on to the disk's end.
            read = f"dd if={DISK} bs=64k count={blocks} iflag=direct"
            self.ask(f"({read} | tar -x -C /) 2>/dev/null")
        return path

    def read(self, name):
        return self.ask(words("cat", name))

    def shell(self, script):
        encoded = base64.b64encode(script.encode()).decode()
        status = self.ask(
            f"echo {encoded} | base64 -d >/script; "
            f"timeout -s KILL {COMMAND_TIMEOUT} sh /script </dev/null >/out 2>/err; echo $?"
        )
        return subprocess.CompletedProcess(
            script, int(status), self.read("/out"), self.read("/err")
        )
