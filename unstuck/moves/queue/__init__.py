"""Which moves of the whole cluster may copy or stop a replica now. The auditor that leads keeps the one queue."""
