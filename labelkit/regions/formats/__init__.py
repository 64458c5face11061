"""What the file formats of spans and boxes share. Each kind has its own formats under `kinds/<name>/formats`."""
