"""All that is particular to changing a StatefulSet."""
