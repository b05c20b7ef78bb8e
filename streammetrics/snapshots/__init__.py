"""Live rows on their way from many processes to one reader."""
