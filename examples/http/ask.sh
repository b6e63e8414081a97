#!/bin/sh
# Teaches a class and asks about a photo, with curl. Start `edge-sdk serve` first.
#   EDGE_SDK_HTTP_TOKEN=... examples/http/ask.sh cat images/ photo.jpg
set -eu
label=$1 folder=$2 photo=$3

# The token goes through stdin, which keeps it out of the list of processes.
api() {
    path=$1
    shift
    echo "Authorization: Bearer $EDGE_SDK_HTTP_TOKEN" |
        curl --silent --show-error --fail-with-body --header @- "$@" \
            "${EDGE_SDK_URL:-http://127.0.0.1:8765}$path"
}

set --
for image in "$folder"/*; do
    set -- "$@" --form "image=@\"$image\""
done
api /v1/examples --url-query "class=$label" "$@"
api /v1/predict --data-binary "@$photo"
