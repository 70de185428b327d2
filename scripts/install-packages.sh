#!/usr/bin/env bash
# Installs what the build needs on Debian or Ubuntu, and any further packages named as arguments.
# It does nothing, and asks for no password, if they are all there.
set -euo pipefail

packages=(build-essential libstb-dev libjansson-dev libexif-dev libyaml-dev zlib1g-dev
    libprotobuf-c-dev protobuf-c-compiler libonnx-dev "$@")

if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. The build needs the equivalents of: ${packages[*]}" >&2
    exit 0
fi

missing=()
for package in "${packages[@]}"; do
    status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
    [[ $status == installed* ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
((EUID == 0)) || apt=(sudo "${apt[@]}")
echo "Installing ${missing[*]}" >&2
"${apt[@]}" update
"${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >&2
