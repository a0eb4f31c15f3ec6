"""Hand-built samples, as `stacks` exports them."""

from unwind_audit.reports.model.stacks import ExportedSample, SampleHeader, StackFrame


def exported(*names, period=1, path="/usr/bin/tool", inlined=()):
    """Returns a sample of the program `tool` whose frames are `names`, outermost first."""
    frames = [
        StackFrame(0, name, "" if name == "[stack cut]" else path, ("inlined",) if name in inlined else ())
        for name in reversed(names)
    ]
    return ExportedSample(SampleHeader("tool", 1, 1, 0, "cycles", period), frames)
