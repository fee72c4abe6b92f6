#!/bin/sh
# Installs herdstream in a virtual environment, at the locked versions and without the development tools.
set -eu
venv=$(realpath -m "${1:?usage: install.sh FOLDER}")
cd "$(dirname "$0")/.."
umask 022
# setuptools would pack what an earlier build left there.
rm -rf build
trap 'rm -rf build' EXIT

"${PYTHON:-python3}" -m venv "$venv"
install() {
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --constraint requirements.lock "$@"
}
install setuptools
install --no-build-isolation '.[s3,dask,habitat,bayes]'
