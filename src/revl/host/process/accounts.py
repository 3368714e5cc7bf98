"""The user that a component's commands run as."""

import os
import pwd
from typing import Any, NamedTuple

from revl.core.errors import RevlError


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    groups: list[int]
    home: str

    @property
    def variables(self) -> dict[str, str]:
        return {"HOME": self.home, "USER": self.name, "LOGNAME": self.name}

    @property
    def popen_options(self) -> dict[str, Any]:
        return {"user": self.uid, "group": self.gid, "extra_groups": self.groups}


def find_account(user: str) -> Account | None:
    """The account of a name or a uid, or None where that is the caller."""
    if user in ("", str(os.geteuid())):
        return None
    try:
        entry = pwd.getpwuid(int(user)) if user.isdecimal() else pwd.getpwnam(user)
    except (KeyError, OverflowError):
        raise RevlError(f"there is no user '{user}' on this machine") from None
    if entry.pw_uid == os.geteuid():
        return None
    if os.geteuid() != 0:
        raise RevlError(f"only root can run a command as the user '{user}'")
    groups = os.getgrouplist(entry.pw_name, entry.pw_gid)
    return Account(entry.pw_name, entry.pw_uid, entry.pw_gid, groups, entry.pw_dir)


def account_variables(user: str) -> dict[str, str]:
    account = find_account(user)
    return account.variables if account else {}
