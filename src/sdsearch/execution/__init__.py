"""Running chunks of toys: seeds, the toy store, threads and clusters."""
