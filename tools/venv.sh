#!/usr/bin/env bash
# Makes the Python environment at the given path, unless it is there already.
set -euo pipefail
venv=$1
mkdir -p "$(dirname "$venv")"
exec 9>"$venv.lock"
flock 9
[ ! -e "$venv/complete" ] || exit 0
echo "Installing the packages of test/requirements.txt into $venv"
python3 -m venv --clear "$venv"
"$venv/bin/pip" install --quiet --requirement test/requirements.txt
touch "$venv/complete"
