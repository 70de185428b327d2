#!/usr/bin/env bash
# Usage: install.sh BUILD MAKE...
# Installs the last commit from its tarball and from a clone, and uses it outside the checkout. Both
# trees borrow the objects in BUILD, so they only link. `make install-check` runs this.
set -euo pipefail
build=$1
make=("${@:2}" --silent --no-print-directory BIN=.)
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'echo "$0:$LINENO: failed: $BASH_COMMAND" >&2' ERR
chmod 755 "$work"
prefix=$work/prefix

install_from() {
    find "$1" -type f -exec touch -d 2000-01-01 {} +
    mkdir -p "$1/$build"
    cp -a "$build"/{src,*.options} "$1/$build"
    "${make[@]}" -C "$1" install PREFIX="$prefix" DESTDIR="$2"
}

"${make[@]}" dist BIN="$work"
tar -C "$work" -xf "$work"/darknet-*.tar.gz
git -c advice.detachedHead=false clone --quiet . "$work/clone"
install_from "$work"/darknet-*/ "$work/from tarball" &
install_from "$work/clone" "$work/from clone"
wait $!
diff <(cd "$work/from tarball" && find . | sort) <(cd "$work/from clone" && find . | sort)
mv "$work/from tarball$prefix" "$prefix"
python3 -m pip install --quiet --disable-pip-version-check --no-deps --target "$work/site" \
    "$work/clone/python"

# An ordinary user, who cannot write beside the installed cfgs.
mkdir -m 777 "$work/home"
cd "$work/home"
chmod a-w "$prefix/share/darknet/data"
user=()
((EUID != 0)) || user=(setpriv --reuid 65534 --regid 65534 --clear-groups)
cfg=$prefix/share/darknet/cfg/net.cfg
model=("$cfg" backup/net_final.weights generated/shapes/valid_images/0000.jpg)
"${user[@]}" "$prefix/bin/darknet" train "$cfg" --steps 2 --device cpu >log
"${user[@]}" "$work/from clone$prefix/bin/darknet" detect "${model[@]}" --device cpu >log
test -s predictions.jpg
chmod u+w "$prefix/share/darknet/data"

export PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib
version=$(pkg-config --modversion darknet)
test "$("$prefix/bin/darknet" --version)" = "darknet $version"
test -d "$work/site/darknet-$version.dist-info"
grep -q -F 'export CFG WEIGHTS' "$prefix/share/man/man1/darknet.1"
PYTHONPATH=$work/site python3 -c 'import darknet, sys
darknet.Model(*sys.argv[1:3], device="cpu").detect(sys.argv[3])' "${model[@]}"

# The example, beside a program's own functions that have names which the library uses too.
echo 'int file_read, stbi_load, init, make_image;' >own.c
read -ra flags <<<"$(pkg-config --cflags --libs darknet)"
cc -Wall -Wextra -Werror "$checkout/examples/detect.c" own.c -o shared "${flags[@]}"
read -ra flags <<<"$(pkg-config --cflags --libs --static darknet)"
cc "$checkout/examples/detect.c" own.c -o static "${flags[@]/#-ldarknet/-l:libdarknet.a}"
model=("$checkout"/tests/samples/{tiny.cfg,tiny_last.weights} "${model[2]}")
./shared "${model[@]}" >shared.txt
grep -q ': class [01] 0\.' shared.txt
LD_LIBRARY_PATH='' ./static "${model[@]}" | cmp - shared.txt
c++ -Wall -Wextra -Wpedantic -Werror -fsyntax-only -x c++ "$prefix/include/darknet.h"
globals() { nm --defined-only --extern-only --format=just-symbols "$@" | grep -v '^darknet_' | sort -u; }
diff <(globals "$prefix/lib/libdarknet.a") <(globals --dynamic "$prefix/lib/libdarknet.so")

"${make[@]}" -C "$work/clone" uninstall PREFIX="$prefix" DESTDIR="$work/from clone"
test -z "$(find "$work/from clone" ! -type d)"
echo "The installed copies work"
