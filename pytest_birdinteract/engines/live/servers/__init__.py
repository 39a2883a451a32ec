"""What differs between the servers that a live database can be on."""
