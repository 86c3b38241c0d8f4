"""Debian's cloud kernels, which apt finds on the mirror that this machine uses."""

import re
import subprocess
import time

from harness.architectures import APT_ENVIRONMENT, DEBIAN_NAME
from harness.cache import made_once

NEWEST = "newest"
OWN_SERIES = ("6.1", "6.12")  # Debian 12 has these
BACKPORTS = "trixie-backports"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def run(*command, env=APT_ENVIRONMENT, **options):
    options |= {"check": True, "text": True, "stdout": subprocess.PIPE}
    return subprocess.run(command, env=env, **options).stdout


def ask_apt(*command, env=APT_ENVIRONMENT):
    """A fresh machine has no lists of packages yet."""
    if not run(*command, env=env):
        run("apt-get", "update", "-qq", env=env)
    return run(*command, env=env).splitlines()


def point_apt_at_backports(directory):
    """Makes apt see Debian 13's backports alone, and change nothing outside the directory."""
    mirrors = ask_apt("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
    assert mirrors, "apt knows no mirror of Debian; these tests need Debian 12"
    for name in ("lists/partial", "archives/partial", "no-sources"):
        (directory / name).mkdir(parents=True)
    (directory / "status").touch()
    (directory / "sources.list").write_text(
        f"deb [signed-by={KEYRING}] {mirrors[0]} {BACKPORTS} main\n"
    )
    settings = {
        "APT::Architecture": DEBIAN_NAME,
        "APT::Architectures": DEBIAN_NAME,
        "APT::Sandbox::User": "root",
        "Acquire::Languages": "none",
        "Dir::Cache": directory,
        "Dir::State": directory,
        "Dir::State::status": directory / "status",
        "Dir::Etc::SourceList": directory / "sources.list",
        "Dir::Etc::SourceParts": directory / "no-sources",
    }
    (directory / "settings").write_text("".join(f'{k} "{v}";\n' for k, v in settings.items()))
    run("apt-get", "update", "-qq", env=environment_of(directory))


def environment_of(directory):
    return APT_ENVIRONMENT | {"APT_CONFIG": str(directory / "settings")}


def version_order(package):
    """From 6.19 on the image is in linux-binary-*, and linux-image-* only depends on that."""
    return [int(number) for number in re.findall(r"\d+", package)], "binary" in package


def fetch_kernel(series):
    """Unpacks the last kernel of a series such as 6.1, or the NEWEST of all. Returns its image."""
    env = APT_ENVIRONMENT
    if series not in OWN_SERIES:
        today = BACKPORTS, DEBIAN_NAME, time.strftime("%F")
        env = environment_of(made_once(today, point_apt_at_backports))
    start = r"[0-9]+\.[0-9]+" if series == NEWEST else re.escape(series)
    pattern = rf"^linux-(image|binary)-{start}\.[0-9]+(-[0-9]+|\+deb[0-9+]+)-cloud-{DEBIAN_NAME}$"
    found = ask_apt("apt-cache", "search", "--names-only", pattern, env=env)
    assert found, f"apt offers no Debian cloud kernel {series}; these tests need Debian 12"
    package = max((line.split()[0] for line in found), key=version_order)

    def unpack(directory):
        download = ("apt-get", "download", "-qq", "-o", "APT::Sandbox::User=root")
        run(*download, package, env=env, cwd=directory)
        run("dpkg-deb", "--extract", next(directory.glob("*.deb")), directory)

    return next(path for path in made_once(package, unpack).rglob("vmlinuz*") if path.is_file())
