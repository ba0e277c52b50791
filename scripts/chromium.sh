#!/bin/sh
# Installs Debian's Chromium, which drives the live page in the tests, unless there is one.
set -eu

if command -v "${PHOTONFLOW_CHROMIUM:-chromium}" >/dev/null; then exit; fi
sudo=
if [ "$(id -u)" -ne 0 ]; then sudo=sudo; fi
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null
