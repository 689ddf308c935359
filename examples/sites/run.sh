#!/bin/sh
# Three hospitals and a coordinator on loopback, over mutual TLS and with DP-SGD: run.sh NEW_FOLDER
#
# Each party gets a folder of its own there. The coordinator's holds no records.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
sheaf=$(realpath "${SHEAF:-$here/../../build/sheaf}")
mkdir "${1:?usage: run.sh NEW_FOLDER}"
cd "$1"

"$here/../../scripts/make-certificates" keys coordinator north=127.0.0.1 south=127.0.0.1 \
    west=127.0.0.1

workers= children=
trap 'kill $workers; wait' EXIT
trap 'exit 130' INT TERM

# open_site NAME TYPICAL_AGE: its worker serves the folder of that name.
open_site() {
    "$here/make_records.py" "$1" "$2"
    mkfifo "$1/ready"
    (cd "$1" && exec "$sheaf" serve --listen 127.0.0.1:0 --root . --threads 1 >ready 2>log \
        --tls-certificate "../keys/$1.pem" --tls-key "../keys/$1.key" \
        --tls-authority ../keys/authority.pem) &
    workers="$workers $!"
    read -r _ _ address <"$1/ready" || { cat "$1/log" >&2 && exit 1; }
    rm "$1/ready"
    children="$children${children:+,}
      \"$1\": [{\"executor\": \"remote\", \"address\": \"$address\", \"tls\": {
        \"authority\": \"../keys/authority.pem\",
        \"certificate\": \"../keys/coordinator.pem\", \"key\": \"../keys/coordinator.key\"}}]"
}

open_site north 52
open_site south 60
open_site west 68

mkdir coordinator
cd coordinator
cp "$here/job.json" .
cat >stack.json <<END
{
  "stack": [
    "resolving",
    {"executor": "composing", "quorum": 2, "children": {$children}},
    "resolving", "sequence", "data", "eager"
  ]
}
END
"$sheaf" train job.json --stack stack.json --out run
"$sheaf" eval job.json --stack stack.json --weights run/model.safetensors
