"""Uplinks as the two network servers wrap them. Each was heard by a gateway that knows its own position."""

import base64

EUI = "00AB12CD34EF5601"
RECEIVED = "2026-05-10T08:00:05Z"
GATEWAY = {"latitude": 52.0, "longitude": 4.0}


def chirpstack(decoded=None, payload=b"\x01", port=2, eui=EUI, profile="collars", time=RECEIVED, counter=1):
    device = {"devEui": eui.lower(), "deviceProfileName": profile}
    message = {"fPort": port, "fCnt": counter, "data": base64.b64encode(payload).decode(), "object": decoded}
    return {"time": time, "deviceInfo": device, "rxInfo": [{"location": GATEWAY}], **_without_zeros(message)}


def things_stack(decoded=None, payload=b"\x01", port=2, eui=EUI, profile="collars", time=RECEIVED, counter=1):
    message = {
        "f_port": port,
        "f_cnt": counter,
        "frm_payload": base64.b64encode(payload).decode(),
        "decoded_payload": decoded,
        "rx_metadata": [{"location": GATEWAY}],
        "locations": {"user": GATEWAY},
        "version_ids": {"model_id": profile},
    }
    ids = {"device_id": "cow-7", "dev_eui": eui}
    return {"end_device_ids": ids, "received_at": time, "uplink_message": _without_zeros(message)}


def _without_zeros(fields):
    return {key: value for key, value in fields.items() if value}
