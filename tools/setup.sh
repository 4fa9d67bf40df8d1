#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing for "build" (the default) or "test".
# It creates no cluster, and starts or restarts no service of PostgreSQL's.
set -euo pipefail
purpose=${1:-build}

if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu, so no packages are installed; $0 lists what is needed." >&2
    exit 0
fi

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

installed() {
    [ "$(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

updated=
update_lists() {
    [ -n "$updated" ] || as_root apt-get -qq update
    updated=yes
}

install_missing() {
    local missing=() package
    for package; do
        installed "$package" || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing with apt-get: ${missing[*]}"
    update_lists
    as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
        apt-get -qq install --no-install-recommends --no-remove "${missing[@]}" >/dev/null
}

# Installing these would start and enable their services, so they are only unpacked into the cache.
unpack_prometheus() (
    home=$EVENT_INGEST_CACHE/prometheus
    mkdir -p "$home"
    cd "$home"
    exec 9>lock
    flock 9
    [ ! -e complete ] || return 0
    echo "Unpacking Prometheus and its postgres exporter into $home"
    update_lists
    # A pattern, since only later releases have promtool in a package of its own.
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download \
        '?exact-name(prometheus) | ?exact-name(promtool) | ?exact-name(prometheus-postgres-exporter)'
    for package in *.deb; do
        dpkg-deb --extract "$package" .
        rm "$package"
    done
    touch complete
)

require_supported() {
    [ "$1" -ge 15 ] && return
    echo "event_ingest needs PostgreSQL 15 or later, and this system's is $1. Install a later one" \
        "(https://www.postgresql.org/download/), or choose one with PG_CONFIG." >&2
    exit 1
}

install_postgresql() {
    local major no_cluster=/etc/postgresql-common/createcluster.d/event_ingest.conf
    install_missing postgresql-common
    # Debian's pg_config picks the newest server that is installed, so that is the one to complete.
    major=$(find /usr/lib/postgresql/*/bin -name postgres 2>/dev/null | cut -d/ -f5 | sort -n |
        tail -1) || major=$(/usr/share/postgresql-common/supported-versions 2>/dev/null | tail -1)
    require_supported "$major"
    if ! installed "postgresql-$major"; then
        # shellcheck disable=SC2064
        trap "as_root rm -f $no_cluster" EXIT
        echo 'create_main_cluster = false' | as_root install -D -m 644 /dev/stdin "$no_cluster"
    fi
    install_missing "postgresql-$major" "postgresql-server-dev-$major"
    # A tutorial calls a web service from SQL.
    [ "$purpose" != test ] || install_missing "postgresql-plpython3-$major"
}

packages=(build-essential pkg-config python3 librdkafka-dev libjansson-dev)
# Its three flavours conflict, and any will do.
pkg-config --exists libcurl 2>/dev/null || packages+=(libcurl4-openssl-dev)
# The server's headers include these two libraries' headers.
packages+=(libssl-dev libkrb5-dev)
if [ "$purpose" = test ]; then
    packages+=(python3-venv default-jre-headless maven git openssl shellcheck
        "clang-format-$LLVM_VERSION" "clang-tidy-$LLVM_VERSION")
fi

# A PostgreSQL that the user has chosen or built is theirs to complete.
pg_config=$(command -v "${PG_CONFIG:-pg_config}" || echo "${PG_CONFIG:-pg_config}")
case $pg_config in
    pg_config | /usr/bin/pg_config | /bin/pg_config) install_postgresql ;;
    *) require_supported "$("$pg_config" --version | grep -oE '[0-9]+' | head -1)" ;;
esac
install_missing "${packages[@]}"
[ "$purpose" != test ] || unpack_prometheus
