#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests. Arguments go to make.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-packages.sh libcmocka-dev libturbojpeg0 openmpi-bin python3-venv
echo "Building"
make --silent "$@" all tests venv
exec make --silent "$@" test
