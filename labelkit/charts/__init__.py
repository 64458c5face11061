"""Chart specifications independent of the renderer, matplotlib drawing, and notebook output."""
