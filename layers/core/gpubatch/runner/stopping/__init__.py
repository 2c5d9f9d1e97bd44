"""What can end a job early, and how its command is then stopped."""
