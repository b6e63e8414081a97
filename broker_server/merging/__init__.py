"""From devices' requests to the merged set, and from that to replies and announcements."""
