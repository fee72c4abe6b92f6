"""LoRaWAN uplinks. `networks` opens a server's event as an `uplink`, and `fields` makes rows of it.

Each network has a file, named in `networks.NETWORKS`.
Each codec has a file with `decode`, named in `site.devices.Codec`.
"""
