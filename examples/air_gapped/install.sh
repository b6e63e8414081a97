#!/bin/sh
# Installs from the folder that bundle.sh filled, with no network. It needs only Python.
#
#     sh /media/stick/bundle/install.sh /opt/edge-sdk
set -eu
target=${1:?Name the folder to install into.}
bundle=$(cd "$(dirname "$0")" && pwd)

python3 -m venv --without-pip "$target"
# pip runs from its own wheel, since a small system often has none.
PYTHONPATH=$(echo "$bundle"/wheels/pip-*.whl) "$target/bin/python" -m pip \
    install --quiet --no-index --no-deps "$bundle"/wheels/*.whl
cp "$bundle/encoder.onnx" "$target/"
echo "A new home takes its encoder from the file, and never looks for a network:"
echo "  $target/bin/edge-sdk learn --encoder $target/encoder.onnx --class cat images/"
