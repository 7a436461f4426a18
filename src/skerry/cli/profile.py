"""`skerry profile`: where a job's time went."""

import click


@click.command()
@click.argument("job_id", metavar="ID")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def profile(job_id: str, as_json: bool) -> None:
    """Show where a job's time and I/O went, while it runs or afterwards."""
    import json

    from skerry.client.api import Client
    from skerry.storage.profile.render import to_json, to_text
    from skerry.storage.profile.summary import summarise

    answer = Client().profile(job_id)
    job, summary = answer["job"], summarise(answer["reports"], answer["seconds"])
    if as_json:
        click.echo(json.dumps({"job": job} | to_json(summary), indent=2))
    else:
        name = f" ({job['name']})" if job.get("name") else ""
        click.echo(f"Job {job['id']}{name}, {job['state']}: {to_text(summary)}")
