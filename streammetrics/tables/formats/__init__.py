"""From files and frames to blocks of the wanted columns."""
