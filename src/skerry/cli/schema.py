"""`skerry schema`."""

import json

import click


@click.command()
def schema() -> None:
    """Print the job file's JSON Schema, for editors."""
    from skerry.model.job_schema import job_schema

    click.echo(json.dumps(job_schema(), indent=1))
