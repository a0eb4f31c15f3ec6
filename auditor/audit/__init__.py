"""The main job: from inputs to a Result. `pipeline.py` is the place to start."""
