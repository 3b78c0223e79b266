"""Whether a configuration file that nobody named may choose a command, or where files are written."""

import grp
import os
import pwd
import stat
from contextlib import suppress
from pathlib import Path


def distrust(path: Path, opened: os.stat_result) -> str | None:
    """Why someone other than this user or root may have written the file, if so. `opened` is of the file as read."""
    if {opened.st_uid, path.lstat().st_uid} - {0, os.geteuid()}:
        return "it belongs to another user"
    if opened.st_mode & stat.S_IWOTH or (opened.st_mode & stat.S_IWGRP and not _is_private(path, opened.st_gid)):
        return "other users can write to it"
    return None


def _is_private(path: Path, group_id: int) -> bool:
    """Many systems give each user a group of their own, and make new files writable by it."""
    with suppress(OSError):
        if "system.posix_acl_access" in os.listxattr(path):  # the group's bits then stand for named users too
            return False
    with suppress(KeyError):
        group, user = grp.getgrgid(group_id), pwd.getpwuid(os.geteuid())
        return group.gr_name == user.pw_name and set(group.gr_mem) <= {user.pw_name}
    return False
