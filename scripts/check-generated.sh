#!/bin/sh
# Fails if `go generate` or `go mod tidy` would change a file. Uncommitted edits are no obstacle.
set -eu
cd "$(dirname "$0")/.."

files() { git ls-files --cached --others --exclude-standard "$@" | sort; }
checksums() { files | while read -r file; do if [ -f "$file" ]; then cksum "$file"; fi; done; }

before=$(mktemp)
trap 'rm -f "$before"' EXIT
checksums >"$before"
go generate ./...
if ! checksums | diff "$before" -; then
	echo "The generated files above were stale, and have been remade: commit them." >&2
	exit 1
fi

for module in $(files go.mod '*/go.mod'); do
	if ! go -C "$(dirname "$module")" mod tidy -diff; then
		echo "$module: run 'go mod tidy'." >&2
		exit 1
	fi
done
