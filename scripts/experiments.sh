#!/bin/sh
# Measures the tables of docs/experiments.md, in the working folder.
#
#     scripts/fashion-mnist.py && scripts/experiments.sh BCCD_FOLDER [options of darknet compare]
set -eu
root=$(dirname "$0")/..
darknet=$root/darknet
"$darknet" init "${1:?give the folder of BCCD}" --name bccd
shift

"$darknet" compare "$root/cfg/classifier.cfg" --set relu=leaky --variant 'mish: leaky=mish' \
    --variant 'softpool: maxpool=softpool' --variant 'paper: maxpool=softpool gradient=paper' "$@"

# bccd.cfg has no pooling. Here a [maxpool] takes over the stride of each convolution but the
# first, which moves the layer that its [route] names.
awk -v RS= -v ORS='\n\n' '
    /\[convolutional\].*stride=2/ && later++ { sub(/stride=2\n/, ""); print "[maxpool]\nstride=2" }
    { sub(/layers=-1,7/, "layers=-1,10"); print }' bccd.cfg > pooled.cfg

# The second metric is read from the same runs.
for metric in mAP50 mAP75; do
    "$darknet" compare bccd.cfg --metric $metric --set swish=leaky --variant 'mish: leaky=mish' "$@"
    "$darknet" compare pooled.cfg --metric $metric \
        --variant 'softpool: maxpool=softpool' --variant 'paper: maxpool=softpool gradient=paper' "$@"
done
