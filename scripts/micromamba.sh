#!/bin/sh
# Prints the path of micromamba, or of mamba or conda, which take the same arguments.
for program in "${MAMBA_EXE:-}" micromamba mamba conda; do
	if [ -n "$program" ] && command -v "$program"; then exit 0; fi
done
echo "micromamba is needed to install tools from conda-forge: put it on PATH, or set MAMBA_EXE." >&2
exit 1
