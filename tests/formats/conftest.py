from textwrap import dedent

import pytest

from skerry.formats import skypilot
from skerry.model.documents import parse_file
from skerry.model.job import Job


class Converted:
    def __init__(self, task, **overrides):
        conversion = skypilot.convert(dedent(task), "task.yaml", overrides)
        self.text = conversion.text
        self.jobs = [job for job, _ in parse_file(Job, self.text, "job.yaml")]
        self.job = self.jobs[0]
        self.notes = {}
        for note in conversion.notes:
            self.notes[note.field] = self.notes.get(note.field, "") + note.message


@pytest.fixture
def converted():
    return Converted
