"""LoRaWAN uplinks: the network servers' envelopes, payload decoders, and their fields as rows."""
