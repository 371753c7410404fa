"""What both studies share: models, the runner and its log, file readers, statistics and export."""
