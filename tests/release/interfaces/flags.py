"""The commands and their flags, as --help lists them."""

import re

from release import drive

# One space after a flag leads to the name of its value, and several lead to its description.
_FLAG = re.compile(r"^  (?:(-\w), |    )(--[\w-]+)( \S)?", re.MULTILINE)
_SUBCOMMANDS = re.compile(r"^[\w ]*Commands:\n((?:  .*\n)+)", re.MULTILINE)


def describe(folder, command=""):
    text = drive.run(folder, f"{command} --help")
    title = f"photonflow {command}".strip()
    found = {title: set()}
    for short, long, value in _FLAG.findall(text.partition("\nFlags:\n")[2]):
        traits = {"takes a value" if value else "takes no value"}
        if short:
            traits.add(short)
        found[f"{title} {long}"] = traits
    for line in "".join(_SUBCOMMANDS.findall(text)).splitlines():
        found |= describe(folder, f"{command} {line.split()[0]}".strip())
    return found
