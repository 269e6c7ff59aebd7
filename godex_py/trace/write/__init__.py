"""Writing the trace: queueing finished records, packing them into rows, and keeping the file within its limits."""
