"""The package's version, which is also what `photonflow --version` prints."""

from pathlib import Path

RELEASE = "0.1.0"


def version() -> str:
    """Return the release and the commit that the build has noted, as in 0.1.0+g0123456789ab."""
    noted = Path(__file__).with_name("commit.txt")
    commit = noted.read_text().strip() if noted.exists() else ""
    return f"{RELEASE}+{commit}" if commit else RELEASE
