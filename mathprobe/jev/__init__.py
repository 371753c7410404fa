"""Running the config files of what-the-jev, the original experiment."""
