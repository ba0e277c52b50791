#!/bin/sh
# Runs the tests that `make gpu-tests` built into this folder, and fails those that find no GPU.
#
#   run.sh [test flags]            all tests
#   run.sh sanitize [test flags]   the tests named *Kernel*, under compute-sanitizer's memcheck and racecheck
set -u
cd "$(dirname "$0")" || exit 1
export PHOTONFLOW_REQUIRE_GPU=1 PHOTONFLOW="$PWD/photonflow"

sanitizer=
if [ "${1:-}" = sanitize ]; then
	shift
	if ! sanitizer=$(command -v compute-sanitizer || command -v "${CUDA_HOME:-/usr/local/cuda}/bin/compute-sanitizer"); then
		echo "run.sh: compute-sanitizer is neither on PATH nor under CUDA_HOME" >&2
		exit 1
	fi
fi

summary='' status=0

# check LABEL FOLDER COMMAND...
check() {
	label=$1 folder=$2
	shift 2
	echo "=== $label"
	start=$(date +%s) result=ok
	(cd "$folder" && "$@") </dev/null || { result=FAIL status=1; }
	summary="$summary$(printf '%-4s %4ds  %s' $result $(($(date +%s) - start)) "$label")
"
}

binary=./package.test
while read -r dir; do
	if [ -z "$sanitizer" ]; then
		check "$dir" "$dir" "$binary" -test.timeout 5m "$@"
	elif (cd "$dir" && "$binary" -test.list Kernel) | grep -q '^Test'; then
		for tool in memcheck racecheck; do
			# Tests provoke errors of the driver on purpose, and check each one themselves.
			# Unless it waits after each launch, racecheck now and then loses track of one, and calls that an error.
			check "$dir, $tool" "$dir" "$sanitizer" --tool $tool --error-exitcode 1 --report-api-errors no \
				--force-synchronization-limit 1 \
				"$binary" -test.run Kernel -test.short -test.timeout 5m "$@"
		done
	fi
done <packages

if [ -z "$summary" ]; then
	echo "run.sh: no tests to run" >&2
	exit 1
fi
printf '\n%s' "$summary"
exit $status
