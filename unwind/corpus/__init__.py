"""A corpus: samples, with all that is needed to walk and judge them anywhere. See docs/corpus-format.md."""
