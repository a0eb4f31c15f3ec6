"""Makes a Result of the inputs. `pipeline.py` is the place to start."""
