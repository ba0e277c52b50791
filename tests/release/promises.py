"""Storing an interface, and comparing two of them.

An interface is a dict from each name to the set of its traits, such as {"find --output": {"-o", "takes a value"}}.
A later build may add names and traits, and may not lose any.

A trait that begins with "requires " is a demand on the caller, so the rule is reversed: it may go, and may not come.
"""

import json
from pathlib import Path

BASELINE = Path(__file__).with_name("baseline")

_DEMAND = "requires "


def save(name, interface):
    """Writes one name to a line, so that a diff is easy to read."""
    lines = [f"{json.dumps(key)}: {json.dumps(sorted(interface[key]))}" for key in sorted(interface)]
    (BASELINE / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def load(name):
    stored = json.loads((BASELINE / f"{name}.json").read_text())
    return {key: set(traits) for key, traits in stored.items()}


def broken(released, today):
    """Returns a line for each difference that would break a program written against `released`."""
    lines = []
    for name, old in released.items():
        if name not in today:
            lines.append(f"{name}: removed")
            continue
        new = today[name]
        for trait in sorted(old - new):
            if not trait.startswith(_DEMAND):
                lines.append(f"{name}: lost {trait!r}, and now has {sorted(new)}")
        for trait in sorted(new - old):
            if trait.startswith(_DEMAND):
                lines.append(f"{name}: now {trait}")
    return lines
