"""Why a recording's stacks are not whole, and what to do. `replay` and `doctor` both say just this.

No advice leads in a circle: one way of recording is offered only where the samples show that it gets further.
"""

from unwind_audit.auditor.replay.advice.chains import of_chains
from unwind_audit.auditor.replay.advice.dumps import of_dumps
from unwind_audit.auditor.replay.advice.files import of_files
from unwind_audit.auditor.replay.advice.generated import of_generated_code
from unwind_audit.auditor.replay.advice.symptoms import Symptoms
from unwind_audit.auditor.replay.measured import Measured
from unwind_audit.reports.model.recording import Advice


def advice_for(measured: Measured) -> tuple[Advice, ...]:
    evidence = Symptoms(measured)
    found = [*of_chains(evidence), *of_generated_code(evidence), *of_dumps(evidence), *of_files(evidence)]
    # Names matter only once the stacks are whole.
    return tuple(sorted(found, key=lambda advice: (advice.check == "debug-files", -advice.samples)))
