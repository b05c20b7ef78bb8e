"""From the cells of a block to labels, scores, keys and times."""
