"""Every option, its default and its checks. Light to import, so that a mistake is named quickly."""
