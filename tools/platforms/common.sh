# What test-arm and test-windows share. Each keeps a foreign Python under $root, and installs
# nothing in the system. They need Debian 12 on x86-64, and the project's environment in $PYTHON.

PYTHON=${PYTHON:-python3}
export PYTHONPATH=$PWD/src PYTHONPYCACHEPREFIX=$root/bytecode
unset PYTHONDONTWRITEBYTECODE STRIDEWISE_TEST_STRICT # there is no PyTorch here

# The short selection needs few packages, and any other may need all.
if (($#)); then
    requirements=('.[test]')
else
    requirements=('.[onnx]' pytest)
fi
wanted="${requirements[*]} $(cksum <pyproject.toml)"

# need PROGRAM ADVICE
need() {
    hash "$1" 2>/dev/null || { echo "$0 needs $1. $2" >&2 && exit 2; }
}

# once STEP [ARGUMENT...] runs a function, unless it has finished before with the same arguments
# and functions. $root may be deleted at any time.
once() {
    local stamp=$root/$1.done recipe
    recipe=$({ echo "$@" && declare -f; } | cksum)
    [[ -f $stamp && $(<"$stamp") == "$recipe" ]] && return
    echo "Setting up $root: $1"
    mkdir -p "$root"
    rm -f "$stamp"
    "$@"
    echo "$recipe" >"$stamp"
}

# unpack_debian ARCHITECTURE FOLDER PACKAGE... unpacks them, with what they need and lack.
unpack_debian() {
    need apt-get "Run it on Debian 12, or in a container of that."
    local architecture=$1 folder=$2 state=$2.apt package
    rm -rf "$folder" "$state"
    mkdir -p "$folder" "$state"/{lists,archives}/partial
    local apt=(
        apt-get --yes -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture"
        -o Dir::State="$state" -o Dir::Cache="$state" -o Acquire::Languages=none
        -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=true
    )
    if [[ $architecture == "$(dpkg --print-architecture)" ]]; then
        cp /var/lib/dpkg/status "$state/status"
    fi
    touch "$state/status"
    apt+=(-o Dir::State::status="$state/status")
    "${apt[@]}" update
    "${apt[@]}" install --reinstall --download-only --no-install-recommends "${@:3}"
    for package in "$state"/archives/*.deb; do
        dpkg --extract "$package" "$folder"
    done
    rm -r "$state"
}

# install_wheels FOLDER PIP_ARGUMENT... installs packages for another platform's Python 3.11.
install_wheels() {
    rm -rf "$1"
    "$PYTHON" -m pip install --quiet --disable-pip-version-check --root-user-action ignore \
        --no-warn-conflicts --no-compile --only-binary :all: --python-version 3.11 \
        --target "$@" "${requirements[@]}"
    rm -r "$1/stridewise" # the tests use the checkout's
}
