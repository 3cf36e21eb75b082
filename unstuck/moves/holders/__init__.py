"""Who mounts the claims, and how they are kept from it for a while."""
