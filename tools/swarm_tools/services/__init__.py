"""Starting one of the programs at boot: one file for each platform's service manager."""
