"""Says why a host, a kernel or a recording cannot give whole stacks, and how to fix that."""
