#!/bin/sh
# Mosquitto wants its password and access files to be its own and private, which mounted files are not.
set -eu
umask 077
cd /tmp/mosquitto

printf '%s\n' "herdstream:${MQTT_SERVICE_PASSWORD:?}" "sender:${MQTT_SENDER_PASSWORD:?}" >passwords
mosquitto_passwd -U passwords
cat /mosquitto/config/access >access
# The health check's options, which keeps its password out of the list of processes.
printf '%s\n' "-u sender" "-P $MQTT_SENDER_PASSWORD" >mosquitto_sub

exec mosquitto -c /mosquitto/config/mosquitto.conf
