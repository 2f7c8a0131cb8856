"""swarm-root's commands, a file each. They import the library only once they run, so that --help is quick."""
