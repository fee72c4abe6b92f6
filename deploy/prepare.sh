#!/bin/sh
# Makes what docker-compose.yml needs in deploy/local/. A file that is there already is left alone.
set -eu
cd "$(dirname "$0")"

# Each container has its own user, so what they mount is readable by all. The closed folder keeps it private.
umask 022
mkdir -p local
chmod 700 local
mkdir -p local/site
chmod -R a+rX grafana mosquitto prometheus local/site

# A failure stops the script only in an assignment, so that is how this is called.
random() {
    digits=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')
    [ ${#digits} -eq 48 ] && echo "$digits"
}

token() {
    secret=$(random)
    printf %s "$secret"
}

passwords() {
    for name; do
        secret=$(random)
        echo "$name=$secret"
    done
}

make_once() {
    file=local/$1
    shift
    [ -e "$file" ] && return
    "$@" >"$file.draft"
    mv "$file.draft" "$file"
    echo "Made deploy/$file."
}

make_once admin_token token
make_once metrics_token token
make_once mqtt.env passwords MQTT_SERVICE_PASSWORD MQTT_SENDER_PASSWORD
make_once grafana.env passwords GF_SECURITY_ADMIN_PASSWORD GF_SECURITY_SECRET_KEY
make_once service.env echo "# The service's other variables, such as MOVEBANK_PASSWORD='...', one a line."
make_once site/site.toml cat site.toml
