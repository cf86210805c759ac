"""What is known of a graph before the data is seen."""
