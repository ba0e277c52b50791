"""JSON and Prometheus text, as interfaces in the sense of promises.py."""

import re
from collections import defaultdict

# Go prints a whole float as an integer, so a value cannot tell the two apart.
_JSON_TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    type(None): "null",
}
# The values of its label depend on the moment at which it is read.
_OPEN_ENDED = {"photonflow_live_warning"}


def json_keys(title, document):
    """Returns the JSON type at each path, such as "TITLE .warnings[].code"."""
    found = defaultdict(set)

    def visit(path, value):
        found[f"{title} {path or '.'}"].add(_JSON_TYPES[type(value)])
        if isinstance(value, dict):
            for key, member in value.items():
                visit(f"{path}.{key}", member)
        elif isinstance(value, list):
            for item in value:
                visit(f"{path}[]", item)

    visit("", document)
    return dict(found)


def metrics(title, text):
    """Returns each of our metrics with its type, its labels, and the values that they have."""
    found = {}
    for name, kind in re.findall(r"^# TYPE (photonflow_\w+) (\w+)$", text, re.MULTILINE):
        traits = {kind}
        for labels in re.findall(rf"^{name}(?:_count)?{{(.*)}} ", text, re.MULTILINE):
            for label, value in re.findall(r'(\w+)="([^"]*)"', labels):
                traits.add(f"label {label}")
                if name not in _OPEN_ENDED:
                    traits.add(f"{label}={value}")
        found[f"{title} {name}"] = traits
    # The client library chooses the names in these two families. One of each shows that the family is there.
    for name in ("go_goroutines", "process_start_time_seconds"):
        if f"\n{name} " in text:
            found[f"{title} {name}"] = set()
    return found
