"""What tests share: small graphs from text, and running them in the real runtimes."""
