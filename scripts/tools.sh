#!/bin/sh
# Installs the linter and the CUDA compiler from conda-forge into .tools/, unless they are there.
# `tools.sh torch` installs a Python with PyTorch instead: PyPI's brings gigabytes of CUDA with it.
set -eu
cd "$(dirname "$0")/.."

# provide FOLDER NAME=VERSION...
provide() {
	prefix=$PWD/.tools/$1
	shift
	missing=
	for package; do
		ls "$prefix/conda-meta/${package%=*}-${package#*=}"[.-]*.json >/dev/null 2>&1 || missing=1
	done
	if [ -n "$missing" ]; then
		micromamba=$(scripts/micromamba.sh)
		rm -rf "$prefix"
		"$micromamba" create -q -y -p "$prefix" --override-channels -c conda-forge "$@"
	fi
}

if [ "${1:-}" = torch ]; then
	provide torch python=3.12 pytorch-cpu=2.13.0 numpy=2.5.4 pytest=9.1.1
	exit
fi
provide lint golangci-lint=2.12.2
provide cuda cuda-nvcc-impl=12.4.131 cuda-cudart-dev=12.4
