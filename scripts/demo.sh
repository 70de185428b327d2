#!/usr/bin/env bash
# Installs what is missing, builds, trains the default network and draws what it finds in an image
# that it was not trained on. Arguments go to make.
set -euo pipefail
cd "$(dirname "$0")/.."

run() {
    echo "\$ $*"
    "$@"
}

scripts/install-packages.sh
run make --silent "$@"

# A folder of its own keeps the demo away from the weights of real runs.
weights=backup/demo
rm -rf "$weights"
run ./darknet train cfg/net.cfg --backup "$weights"
images=(data/shapes/valid_images/*.jpg)
run ./darknet detect cfg/net.cfg "$weights/net_best.weights" "${images[0]}"

echo "The picture is $PWD/predictions.jpg"
if [[ -n ${DISPLAY-}${WAYLAND_DISPLAY-} ]] && command -v xdg-open >/dev/null; then
    xdg-open predictions.jpg >/dev/null 2>&1 &
fi
