"""The shard file, its versions and its migrations."""
