"""What the sections share: inputs, processes, requests, clocks and the table."""
