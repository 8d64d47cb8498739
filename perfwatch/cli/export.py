from perfwatch.cli import asking, options, output


def export(project: options.Project = None) -> None:
    """Print a project's runs with their raw samples, one run document a line."""
    with asking.about(project) as (archive, project):
        for run in archive.load_runs(project):
            output.show_json(run.model_dump_json())
            if output.stdout.quiet:  # the reader has left
                break
