"""Why a binary or a kernel fails, what to do about it, and the wording that rules share."""
