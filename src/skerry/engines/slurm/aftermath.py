"""Why a job ended, from Slurm's log in its folder, where `squeue` does not tell.

Without accounting, Slurm forgets a job five minutes after its end, and a laptop sleeps for longer.
"""

import re
from collections.abc import Mapping
from shlex import join

from skerry.engines.engine import Sighting
from skerry.engines.slurm.jobs import ENDS
from skerry.engines.slurm.script import LOG
from skerry.model.states import Cause, Outcome
from skerry.sites.site import Site

# This comes before `squeue`: then those that it omits have ended, and are not merely new.
LIST = f"echo jobs/*/ jobs/*/{LOG}"
_LOOK = f"""for name in {{names}}; do
    [ -d jobs/$name ] || continue
    ranks=reported
    for file in news/$name.*; do [ ! -f $file ] || grep -q '^exit ' $file || ranks=silent; done
    log=jobs/$name/{LOG}
    said=$(grep -aE 'CANCELLED AT|oom.kill' $log 2>/dev/null | tail -n 2 | grep . ||
        head -n 3 $log 2>/dev/null) || said="it left no log; do the compute nodes see $PWD?"
    printf '%s %s %s\\n' $name $ranks "$(printf %s "$said" | tr '\\n' ' ' | cut -c -600)"
done"""
_STATES = {
    "DUE TO TIME LIMIT": "TIMEOUT",
    "DUE TO PREEMPTION": "PREEMPTED",
    "DUE TO NODE FAILURE": "NODE_FAIL",
    "oom.kill": "OUT_OF_MEMORY",
    "JOB .* CANCELLED AT": "CANCELLED",
}
_VANISHED = Outcome(Cause.LOST, "its node went silent, and Slurm no longer knows the job")


def explained(site: Site, listing: str, seen: Mapping[str, Sighting]) -> dict[str, Sighting]:
    """Of forgotten jobs, and of failed ones, which may have had no wrapper to report for them.

    `listing` has what LIST printed. A job whose folder is gone has been dealt with.
    """
    listed = re.findall(rf"\bjobs/(skerry-[\w-]+)/({LOG})?", listing, re.ASCII)
    present = {name for name, _ in listed}
    forgotten = {name for name, has_begun in listed if has_begun and name not in seen}
    failed = {
        name: one.outcome
        for name, one in seen.items()
        if name in present and one.outcome and one.outcome.cause is Cause.EXIT
        if one.outcome.exit_code
    }
    names = [*failed, *forgotten]
    said = site.run(_LOOK.format(names=join(names))) if names else ""
    outcomes = {}
    for name, ranks, words in re.findall(r"^(\S+) (\w+) (.*)", said, re.M):
        if outcome := failed.get(name):
            reason = f"{outcome.reason}: {words.strip()}".removesuffix(": ")
            outcomes[name] = outcome._replace(reason=reason)
        elif state := next((s for sign, s in _STATES.items() if re.search(sign, words)), None):
            outcomes[name] = ENDS[state]
        elif ranks == "silent":
            outcomes[name] = _VANISHED
    return {name: Sighting(ended=True, outcome=outcome) for name, outcome in outcomes.items()}
