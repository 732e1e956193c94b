"""What the commands of `leafpath` do. Each is imported only when it runs, to keep the others quick."""
