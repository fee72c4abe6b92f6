"""Live observations on their way into the log: from requests, MQTT, other Kafka topics and played files."""
