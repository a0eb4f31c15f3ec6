"""Defines what a scan learns of a package. Facts are cached, so no policy may shape them."""
