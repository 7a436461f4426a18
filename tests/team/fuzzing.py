"""schemathesis against every operation, as an admin: `python -m tests.team.fuzzing FOLDER URL`."""

import os
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error

from tests.team_driver import Team

EXAMPLES = int(os.environ.get("SKERRY_FUZZ_EXAMPLES", "15"))


def fuzz(team, operation, job, statuses):
    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.one_of([operation.as_strategy(mode) for mode in GenerationMode]), st.booleans())
    def send(case, is_aimed):
        if is_aimed:  # made-up ids would get no further than 404
            if "job" in (case.path_parameters or ()):
                case.path_parameters["job"] = job
            if isinstance(case.body, dict) and "jobs" in case.body:
                takes_ids = operation.path in ("/v1/wait", "/v1/logs", "/v1/reliance")
                case.body["jobs"] = [job if takes_ids else {"spec": {"run": "true"}}]
        reply = case.call(headers={"Authorization": f"Bearer {team.token}"}, timeout=60)
        statuses[reply.status_code] += 1
        case.validate_response(reply, checks=[not_a_server_error])

    send()


def main(folder, database):
    with closing(Team(Path(folder), database)) as team:
        team.add_local()
        team.wait(job := team.submit("run: echo hello | tee $SKERRY_OUTPUT/file"))
        team.client.clusters.drain("local")  # no made-up script may ever run
        schema = schemathesis.openapi.from_url(
            f"{team.server.url}/v1/openapi.json", headers={"Authorization": f"Bearer {team.token}"}
        )
        operations, statuses = [result.ok() for result in schema.get_all_operations()], Counter()
        for operation in operations:
            fuzz(team, operation, job, statuses)
        assert not statuses[401], "the token stopped working, so the rest was not tested"
        print(f"{len(operations)} operations: {dict(statuses)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
