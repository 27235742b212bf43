"""What a kernel has to do, what the machine can do, and how long the kernel took."""
