"""A second user, and a place where that user can go."""

import contextlib
import os
import pwd
import shutil
import struct
import tempfile
from pathlib import Path

from harness.machines import Host

NOBODY = pwd.getpwnam("nobody")
AS_NOBODY = f"setpriv --reuid {NOBODY.pw_uid} --regid {NOBODY.pw_gid} --clear-groups"
UNDER_SUDO = f"SUDO_UID={NOBODY.pw_uid} SUDO_GID={NOBODY.pw_gid}"


@contextlib.contextmanager
def public_copy_of(host):
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o1777)
        yield Host(directory, Path(shutil.copy(host.program, directory)))


def set_acl(path, user, rights, kind="access"):
    """Gives one user rights such as 0o5, and the file's group and the others none."""
    owner, named_user, group, mask, others = 0x1, 0x2, 0x4, 0x10, 0x20
    entries = [
        (owner, 7, 0),
        (named_user, rights, user),
        (group, 0, 0),
        (mask, 5, 0),
        (others, 0, 0),
    ]
    packed = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    os.setxattr(path, f"system.posix_acl_{kind}", packed)
