"""The audit loop, and the procedure that carries out StatefulSet changes. Internal."""
