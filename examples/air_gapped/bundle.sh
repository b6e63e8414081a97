#!/bin/sh
# Gathers everything that a device with no network needs into one folder:
#
#     examples/air_gapped/bundle.sh /media/stick/bundle [EXTRAS]
#
# Run it where edge-fewshot is installed, on a connected machine with the device's operating system,
# processor type and version of Python. EXTRAS is a list such as camera,server.
set -eu
bundle=${1:?Name the folder to fill.}
here=$(cd "$(dirname "$0")" && pwd)

python3 -m pip wheel --quiet --wheel-dir "$bundle/wheels" pip "$here/../..${2:+[$2]}"
edge-sdk fetch-encoder --output "$bundle/encoder.onnx"
cp "$here/install.sh" "$bundle/"
echo "Carry $bundle to the device, and there run: sh install.sh /opt/edge-sdk"
