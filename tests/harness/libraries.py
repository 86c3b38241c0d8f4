"""The workload that runs Debian's assembly-heavy libraries."""

from pathlib import Path

LINKED = "gcrypt gmp gnutls isal jpeg lz4 lzma nettle crypto sodium zstd"
FLAGS = ["-fno-optimize-sibling-calls", *(f"-l{name}" for name in LINKED.split())]
OPENBLAS = "/usr/lib/x86_64-linux-gnu/openblas-serial/libopenblas.so.0"
BLIS = "/usr/lib/x86_64-linux-gnu/blis-serial/libblas.so.3"
# Each has other code for older CPUs, which a variable selects.
OPENSSL_CPUS = [
    f"OPENSSL_ia32cap={mask}"
    for mask in (
        "~0:~0xfffffffff0230000",  # no AVX-512 and no SHA
        "~0x1000000000000000:0",  # no AVX
        "~0x1200000200000000:0",  # no AES-NI either
        "~0x1200020200000000:0",  # nor SSSE3
    )
]
OPENBLAS_CPUS = [
    f"OPENBLAS_CORETYPE={name}"
    for name in ("Haswell", "Sandybridge", "Nehalem", "Core2", "Prescott")
]
BLIS_CPUS = ["BLIS_ARCH_TYPE=3"]
# Some libraries run the code that they are told to, even on a CPU that lacks its instructions.
HAS_AVX512 = "avx512f" in Path("/proc/cpuinfo").read_text()
if HAS_AVX512:
    OPENBLAS_CPUS.append("OPENBLAS_CORETYPE=SkylakeX")
    BLIS_CPUS.append("BLIS_ARCH_TYPE=0")
