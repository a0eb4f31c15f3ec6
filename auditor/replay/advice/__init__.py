"""Says why a recording's stacks are not whole, and what to do. `replay` and `doctor` both print this.

No advice leads in a circle: one way of recording is offered only where the samples show that it gets further.
"""

from unwind_audit.auditor.replay.advice.chains import of_chains
from unwind_audit.auditor.replay.advice.dumps import of_dumps, offer_dumps
from unwind_audit.auditor.replay.advice.files import of_files
from unwind_audit.auditor.replay.advice.generated import of_generated_code
from unwind_audit.auditor.replay.advice.symptoms import Symptoms
from unwind_audit.auditor.replay.measured import Measured
from unwind_audit.reports.model.recording import Advice
from unwind_audit.unwind.blame.outcome import Obstacle


def advice_for(measured: Measured) -> tuple[Advice, ...]:
    """Returns the advice in the order of harm. Names matter only once the stacks are whole, so come last."""
    symptoms = Symptoms(measured)
    found = [*of_chains(symptoms), *of_generated_code(symptoms), *of_dumps(symptoms), *of_files(symptoms)]
    found.sort(key=lambda advice: (advice.cause == Obstacle.LEAF, -advice.samples))  # A leaf costs one frame.
    on_names = [advice for advice in found if advice.check == "debug-files"]
    on_stacks = [advice for advice in found if advice.check != "debug-files"]
    on_chains = [advice for advice in on_stacks if advice.check in ("frame-pointers", "call-graph")]
    return (*on_stacks, *(offer_dumps(symptoms, on_chains[0].check) if on_chains else ()), *on_names)
