#!/bin/sh
# Builds the tests that need a GPU into a folder that runs without Go. Each package keeps its path there, so that
# its tests find their testdata.
set -eu
cd "$(dirname "$0")/.."

out=${1:?usage: scripts/gpu-tests.sh FOLDER}
module=$(go list -m)
export CGO_ENABLED=0

if [ -f "$out/run.sh" ]; then rm -rf "$out"; fi
mkdir -p "$out"
cp scripts/gpu-run.sh "$out/run.sh"
go build -trimpath -ldflags='-s -w' -o "$out/photonflow" ./cmd/photonflow

imports=$(go list -f '{{.ImportPath}} {{join .TestImports " "}} {{join .XTestImports " "}} ' ./...)
for package in $(echo "$imports" | grep -F " $module/internal/gputest " | cut -d' ' -f1); do
	dir=.${package#"$module"}
	go test -c -trimpath -ldflags='-s -w' -o "$out/$dir/package.test" "$dir"
	if [ -d "$dir/testdata" ]; then cp -R "$dir/testdata" "$out/$dir/"; fi
	echo "$dir" >>"$out/packages"
done
du -sh "$out"
