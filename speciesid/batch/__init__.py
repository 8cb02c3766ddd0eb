"""Long runs: the journal that lets one go on after a stop, and running on a cluster."""
