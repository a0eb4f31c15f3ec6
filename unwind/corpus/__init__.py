"""A corpus holds samples, with all that is needed to walk and judge them on any machine."""
