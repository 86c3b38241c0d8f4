"""Stacks in the libraries that have much hand-written assembly: are they complete, and right?"""

import subprocess
from collections import Counter

from harness import BUILD
from harness.figures import Figure
from harness.libraries import (
    BLIS,
    BLIS_CPUS,
    FLAGS,
    HAS_AVX512,
    OPENBLAS,
    OPENBLAS_CPUS,
    OPENSSL_CPUS,
)
from harness.machines import words

HZ = 1999
SECONDS = 2
BURSTS = 300
FFMPEG = ["ffmpeg", "-nostdin", "-loglevel", "error", "-y", "-filter_threads", 1, "-threads", 1]
PICTURES = "testsrc2=size=352x288,noise=alls=6:allf=t,rotate=t/3"
ENCODERS = {
    "h264": ["libx264"],
    "hevc": ["libx265", "-x265-params", "pools=none:log-level=none"],
    "av1": ["libaom-av1", "-cpu-used", 6],
    "vp8": ["libvpx"],
    "vp9": ["libvpx-vp9", "-cpu-used", 3],
    "mpeg4": ["mpeg4"],
}


def library_commands(program):
    def runs(*names, cpus=(), file=""):
        return [
            ["env", *cpu, program, name, SECONDS / len(names), file]
            for cpu in [[], *([cpu] for cpu in cpus)]
            for name in names
        ]

    return {
        "OpenSSL": runs("openssl_ciphers", "openssl_hashes", "openssl_keys", cpus=OPENSSL_CPUS),
        "libgcrypt": runs("gcrypt"),
        "Nettle": runs("nettle", cpus=["NETTLE_FAT_OVERRIDE=none"]),
        "GnuTLS": runs("gnutls", cpus=["GNUTLS_CPUID_OVERRIDE=0x4"]),
        "libsodium": runs("sodium"),
        "GMP": runs("gmp"),
        "OpenBLAS": runs("blas", cpus=OPENBLAS_CPUS, file=OPENBLAS),
        "BLIS": runs("blas", cpus=BLIS_CPUS, file=BLIS),
        "libjpeg-turbo": runs("jpeg", cpus=["JSIMD_FORCESSE2=1"]),
        "zstd": runs("zstd"),
        "LZ4": runs("lz4"),
        "xz": runs("xz"),
        "ISA-L": runs("isal"),
    }


def encoding(codec, loops, *output):
    source = ["-stream_loop", loops, "-i", "clip.y4m"]
    return [*FFMPEG, *source, "-threads", 1, "-c:v", *ENCODERS[codec], *output]


def decoding(name, loops, *options, before=()):
    source = ["-stream_loop", loops, "-i", f"{name}.mkv"]
    return [*FFMPEG, *before, *source, *options, "-f", "null", "-"]


def make_clips(host):
    commands = [
        [*FFMPEG, "-f", "lavfi", "-i", PICTURES, "-frames", 20, "clip.y4m"],
        *(encoding(codec, 0, f"{codec}.mkv") for codec in ENCODERS),
        encoding("av1", 0, "-pix_fmt", "yuv420p10le", "av1-10.mkv"),
        *(
            [*FFMPEG, "-stream_loop", 150, "-i", f"{name}.mkv", "-c", "copy", f"{name}.ivf"]
            for name in ("av1", "av1-10")
        ),
        [*FFMPEG, "-f", "lavfi", "-i", "anoisesrc=d=10", "-c:a", "aac", "aac.mkv"],
    ]
    for command in commands:
        assert host.shell(words(*command)).returncode == 0


def codec_commands():
    def encodes(codec, loops, *options):
        return encoding(codec, loops, *options, "-f", "null", "-")

    older = ["-cpuflags", "-avx512-avx2"]
    widest = "avx512" if HAS_AVX512 else "avx2"
    return {
        "x264": [encodes("h264", 15, "-x264-params", f"asm={cpu}") for cpu in (widest, "ssse3")],
        "x265": [encodes("hevc", 4), encodes("hevc", 4, "-pix_fmt", "yuv420p10le")],
        "libvpx": [encodes("vp8", 5), encodes("vp9", 5)],
        "libaom": [encodes("av1", 1)],
        "dav1d": [
            [
                "dav1d",
                "-q",
                "--threads",
                1,
                "--cpumask",
                cpu,
                "--muxer",
                "null",
                "-i",
                f"{name}.ivf",
            ]
            for name in ("av1", "av1-10")
            for cpu in ("avx512icl", "avx2", "sse41")
        ],
        "FFmpeg": [
            *(
                decoding(codec, 100, before=cpu)
                for codec in ("h264", "hevc", "vp8", "vp9", "mpeg4")
                for cpu in ([], older)
            ),
            decoding("aac", 30, "-ar", 44100),
            decoding("mpeg4", 20, "-vf", "yadif,scale=640:480,format=rgb24"),
            encodes("mpeg4", 50),
        ],
    }


def sampled(host, commands, *options):
    """A task that is in exec or exit has no stack to unwind."""
    sums = Counter()
    for command in commands:
        run = host.record("-F", HZ, *options, "--", *command).run
        stacks = run["samples"] - run["incomplete_stacks"].get("no_user_stack", 0)
        sums.update(stacks=stacks, complete=run["complete_stacks"], in_bpf=run["unwound_in_bpf"])
    return sums["complete"] / sums["stacks"], sums["in_bpf"] / sums["stacks"]


def stepped(host, command):
    """How many stacks were right, incomplete and wrong."""
    tool = [BUILD / "bench" / "true_callers", BURSTS]
    with host.spawn(*tool, *command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        return [int(count) for count in process.stdout.readline().split()]


def of_library(host, name, commands):
    complete, in_bpf = sampled(host, commands)
    by_user, _ = sampled(host, commands, "--unwinder", "user")
    counts = [sum(each) for each in zip(*(stepped(host, c) for c in commands), strict=True)]
    ours = (
        f"{complete:.1%}; {by_user:.1%}; {in_bpf:.0%} in BPF; {counts[2]} of {sum(counts):,} wrong"
    )
    return Figure(name, ours, target="99%; 99%; none wrong")


def measure(host, build):
    make_clips(host)
    libraries = library_commands(build("libraries.c", *FLAGS)) | codec_commands()
    return (of_library(host, name, commands) for name, commands in libraries.items())
