#!/bin/sh
# Makes .venv with the packages of requirements.txt, unless it has them. PYTHON names an interpreter to try first.
set -eu
cd "$(dirname "$0")/.."

wanted=scripts/requirements.txt
installed=.venv/requirements.txt

usable() { "$1" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; }

# Oldest first: a new Python may have no wheels yet.
find_python() {
	for python in "${PYTHON:-}" python3.12 python3.13 python3.14 python3 \
		"${PYENV_ROOT:-${HOME:-}/.pyenv}"/versions/3.*/bin/python3 .tools/python/bin/python3; do
		if usable "$python"; then return; fi
	done
	if micromamba=$(scripts/micromamba.sh 2>/dev/null); then
		"$micromamba" create -q -y -p "$PWD/.tools/python" --override-channels -c conda-forge python=3.12
		python=.tools/python/bin/python3
	elif command -v uv >/dev/null; then
		uv python install 3.12
		python=$(uv python find 3.12)
	else
		echo "The tests compare with aare, which needs Python 3.12 or later with its venv module." >&2
		echo "Install that, or micromamba or uv to fetch it. 'go test ./...' runs without." >&2
		exit 1
	fi
}

if ! .venv/bin/python -m pip --version >/dev/null 2>&1 || ! usable .venv/bin/python; then
	find_python
	"$python" -m venv --clear .venv
fi
if ! cmp -s $wanted $installed; then
	.venv/bin/python -m pip install -q --disable-pip-version-check --only-binary :all: -r $wanted
	cp $wanted $installed
fi
