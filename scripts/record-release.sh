#!/bin/sh
# Builds a released commit, and records its interfaces and some of its files in tests/release/. See the README there.
set -eu
cd "$(dirname "$0")/.."

commit=$(git rev-parse --short=7 --verify "${1:?usage: scripts/record-release.sh COMMIT}^{commit}")
checkout=$(mktemp -d)
trap 'rm -rf "$checkout"' EXIT

git archive "$commit" | tar -x -C "$checkout"
make -C "$checkout" build library
unset PHOTONFLOW_LIBRARY
PHOTONFLOW="$checkout/build/photonflow" PYTHONPATH="$checkout/python:tests" \
	.venv/bin/python -m release.remake "$checkout" "$commit"
