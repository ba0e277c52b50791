"""One module for each thing that a program can depend on. Its `describe(folder)` returns what the build offers.

`folder` is an empty one to work in. The module's name is that of its file in baseline/.
"""

from release.interfaces import flags, page, python_api, service, summaries

ALL = {
    "flags": flags.describe,
    "page": page.describe,
    "python_api": python_api.describe,
    "service": service.describe,
    "summaries": summaries.describe,
}
