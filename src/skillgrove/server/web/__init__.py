"""What any HTTP server of ours needs, with a store or as an edge."""
