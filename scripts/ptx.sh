#!/bin/sh
# Compiles a CUDA source to PTX, for go:generate lines. The result does not depend on where the checkout is.
set -eu

if [ $# -lt 2 ]; then
	echo "usage: scripts/ptx.sh SRC.cu OUT.ptx [nvcc flags]" >&2
	exit 2
fi
src=$1 out=$2
shift 2

root=$(cd "$(dirname "$0")/.." && pwd)
if ! nvcc=$(command -v "${NVCC:-$root/.tools/cuda/bin/nvcc}"); then
	echo "ptx.sh: no nvcc: run 'make tools', or set NVCC to that of CUDA 12.4" >&2
	exit 1
fi
toolkit=$(dirname "$nvcc")/..

trap 'rm -f "$out.nvcc" "$out.partial"' EXIT
# --fmad=false keeps the arithmetic equal to Go's, bit for bit.
"$nvcc" -ptx -arch=compute_70 --fmad=false -std=c++17 \
	-I "$toolkit/targets/x86_64-linux/include" -I "$root" "$@" -o "$out.nvcc" "$src"
# nvcc puts a hash of the source's path into the names of private symbols.
sed -E 's/(_INTERNAL_|_GLOBAL__N__)[0-9a-f]{8}_/\100000000_/g' "$out.nvcc" >"$out.partial"
mv "$out.partial" "$out"
