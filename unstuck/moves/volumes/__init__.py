"""What any change does with PVCs and their volumes, whatever mounts them."""
