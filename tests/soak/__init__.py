"""`make soak`: a long run of the consistency checker that also detects resource leaks."""
