"""Debian's own builds of the libraries whose assembly is hardest to unwind."""

import pytest

from harness.libraries import FLAGS, OPENBLAS, OPENSSL_CPUS

RUNS = {
    "OpenSSL": ("openssl_ciphers", OPENSSL_CPUS[0]),
    "OpenSSL without AES-NI": ("openssl_ciphers", OPENSSL_CPUS[2]),
    "libsodium": ("sodium",),
    "GMP": ("gmp",),
    "OpenBLAS": ("blas", "OPENBLAS_CORETYPE=Nehalem"),
    "libjpeg-turbo": ("jpeg",),
}


@pytest.mark.parametrize("unwinder", ["bpf", "user"])
@pytest.mark.parametrize("library", RUNS)
def test_stacks_are_whole(host, build, library, unwinder):
    job, *settings = RUNS[library]
    command = ["env", *settings, build("libraries.c", *FLAGS), job, 0.6, OPENBLAS]
    profile = host.record("--unwinder", unwinder, "-F", 1999, "--", *command)
    profile.assert_complete(but=0.001)
    profile.assert_called_by("main", job)
