#!/usr/bin/python3
"""Runs a command under a seccomp profile in Docker's format: confine.py PROFILE COMMAND..."""

import json
import os
import sys
from typing import Any

import seccomp


def action(name: str, errno: int | None) -> int:
    if name == "SCMP_ACT_ERRNO":
        return int(seccomp.ERRNO(errno))
    return int(getattr(seccomp, name.removeprefix("SCMP_ACT_")))


def condition(arg: dict[str, Any]) -> seccomp.Arg:
    comparison = getattr(seccomp, arg["op"].removeprefix("SCMP_CMP_"))
    return seccomp.Arg(arg["index"], comparison, arg["value"], arg.get("valueTwo", 0))


def main(path: str, command: list[str]) -> None:
    with open(path, encoding="utf-8") as file:
        profile = json.load(file)
    rules = seccomp.SyscallFilter(action(profile["defaultAction"], profile.get("defaultErrnoRet")))
    for rule in profile["syscalls"]:
        # As in a container's runtime, a name that libseccomp does not know allows nothing.
        for name in (name for name in rule["names"] if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) != -1):
            rules.add_rule(action(rule["action"], rule.get("errnoRet")), name, *map(condition, rule.get("args", [])))
    rules.load()
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
