"""Hatchling's build hook: notes the commit, and compiles the library and the command."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LIBRARY, COMMAND = (
    ("photonflow.dll", "photonflow.exe") if sys.platform == "win32" else ("libphotonflow.so", "photonflow")
)

COMMIT_FILE = "python/photonflow/commit.txt"


def note_commit(root: Path) -> str:
    """Write the commit's file as the Makefile does, and return its text. An sdist brings it."""
    file = root / COMMIT_FILE
    if (root / ".git").exists() and shutil.which("git"):
        describe = ["git", "describe", "--always", "--abbrev=12", "--dirty=.dirty", "--exclude=*"]
        done = subprocess.run(describe, cwd=root, stdout=subprocess.PIPE, text=True)
        file.write_text("" if done.returncode else f"g{done.stdout}")
    file.touch()
    return file.read_text().strip()


def check_tools() -> None:
    def missing(what: str) -> SystemExit:
        return SystemExit(f"Building photonflow needs Go and a C compiler, and {what}. A built wheel needs neither.")

    if not shutil.which("go"):
        raise missing("go is not on PATH: install Go 1.26 or later, from https://go.dev/dl")
    named = os.environ.get("CC") or subprocess.check_output(["go", "env", "CC"], text=True)
    compiler = shlex.split(named, posix=os.name == "posix")[0]
    if not shutil.which(compiler):
        raise missing(f"{compiler} is not on PATH: install gcc or clang, or name one in CC")


class GoBuild(BuildHookInterface):  # type: ignore[type-arg]  # its parameters differ between versions
    def go_build(self, package: str, output: Path, *flags: str, cgo: bool) -> None:
        commit = f"github.com/photonflow/photonflow/internal/cli.commit={self.commit}"
        command = ["go", "build", "-trimpath", "-buildvcs=false", f"-ldflags=-s -w -X {commit}", *flags]
        environment = {**os.environ, "CGO_ENABLED": str(int(cgo))}
        if subprocess.run([*command, "-o", output, package], cwd=self.root, env=environment).returncode:
            raise SystemExit(f"Go could not build {package}; its message is above.")

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root, editable = Path(self.root), version == "editable"
        self.commit = note_commit(root)
        build_data["artifacts"].append(f"/{COMMIT_FILE}")  # which git ignores
        if self.target_name != "wheel":
            return
        check_tools()
        # An editable install runs from the checkout, and finds the two where `make` leaves them.
        library = root / ("python/photonflow" if editable else "build/wheel") / LIBRARY
        command = root / ("build" if editable else "build/wheel") / COMMAND
        self.go_build("./internal/capi/lib", library, "-buildmode=c-shared", cgo=True)
        self.go_build("./cmd/photonflow", command, cgo=False)
        if not editable:
            build_data["force_include"][str(library)] = f"photonflow/{LIBRARY}"
        build_data["shared_scripts"][str(command)] = COMMAND
        # The library is not linked to Python, so one wheel serves every version.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
