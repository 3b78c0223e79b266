"""The default method: ZS-A2A within seconds, and then peel where the scan and the device allow it."""
