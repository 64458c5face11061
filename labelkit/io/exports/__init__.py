"""A module for each annotation tool's export format, which implements `protocol.ExportReader`."""
