#!/usr/bin/env bash
# Builds build/postgresql-MAJOR-event-ingest_VERSION_ARCH.deb, for the PostgreSQL of PG_CONFIG.
set -euo pipefail
umask 022
version=$1
major=$("$PG_CONFIG" --version | grep -oE '[0-9]+' | head -1)
package=postgresql-$major-event-ingest
output=$PWD/build
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

tar -c --exclude='*.o' Makefile event_ingest.control src LICENSE | tar -x -C "$work"
cd "$work"
root=debian/$package
make -s -j"$(nproc)" install-strip DESTDIR="$work/$root" PG_CONFIG="$PG_CONFIG"
install -D -m 644 LICENSE "$root/usr/share/doc/$package/copyright"

# dpkg-shlibdeps insists on this file, though it needs nothing from it.
touch debian/control
mkdir "$root/DEBIAN"
libraries=$(dpkg-shlibdeps -O --warnings=0 "$root$("$PG_CONFIG" --pkglibdir)/event_ingest.so")
cat >"$root/DEBIAN/control" <<END
Package: $package
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: The event_ingest authors
Section: database
Priority: optional
Depends: postgresql-$major, ${libraries#shlibs:Depends=}
Description: Kafka topics as PostgreSQL tables, with exactly-once streams
 Background workers run SQL over the new events of a topic, and commit its
 effects in one transaction with the offsets.
END
mkdir -p "$output"
dpkg-deb --root-owner-group --build "$root" "$output"
