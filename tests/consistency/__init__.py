"""`make history`: checks every read's consistency under concurrent writes and faults."""
