import sys

import click

from unstuck.audit import freeing
from unstuck.cli import objects, options, storage_classes
from unstuck.cli.objects import Named
from unstuck.cli.output import free as free_output
from unstuck.cli.output import render
from unstuck.kube.client import Kube
from unstuck.kube.resources import VOLUME
from unstuck.moves.freeing import letting_go
from unstuck.moves.freeing.choosing import Choice, Wish
from unstuck.moves.freeing.letting_go import Disposal, Fate
from unstuck.moves.freeing.shortlist import Shortlist


@click.command("free")
@objects.argument([VOLUME], metavar="[VOLUME]...", nargs=-1)
@objects.namespace
@objects.all_namespaces
@storage_classes.option("Only the volumes of this storage class.")
@click.option("--older-than", metavar="D", callback=options.DURATION, help="Only those set aside so long ago, as 7d.")
@click.option("--retained", is_flag=True, help="Also those whose own reclaim policy is Retain.")
@click.option("--dry-run", is_flag=True, help="Only list them.")
@click.option("--yes", is_flag=True, help="Do not ask. Without a terminal, nothing is freed unless this is given.")
@options.output
@options.install_namespace
@options.target
def command(
    target: options.Target,
    named: tuple[Named, ...],
    namespace: str | None,
    all_namespaces: bool,
    storage_class: str | None,
    older_than: float | None,
    retained: bool,
    dry_run: bool,
    yes: bool,
    output: str,
    install_namespace: str,
) -> None:
    """Delete the old volumes of moves, with their data, if a claim is still bound to the copy.

    A volume that may be the only copy is freed only if you name it. Exits with 1 if any is left.
    """
    # A volume is in no namespace, so that of the kubeconfig's context does not narrow those that are named.
    scope = objects.scope_of(namespace, all_namespaces or bool(named and not namespace))

    async def look(kube: Kube) -> Shortlist:
        wish = Wish({one.name for one in named}, scope.namespace(kube), storage_class, older_than or 0, retained)
        return await Shortlist.take(kube, wish, target.config, install_namespace)

    with render.progress("Reading the cluster"):
        shortlist = target.run(look)
    results, is_table = list(map(Disposal.untouched, shortlist.choices)), output == "table"
    due = [one for one in shortlist.choices if not one.why_kept]
    to_agree = [one for one in due if not freeing.is_being_freed(one.volume)]
    asks = bool(to_agree) and not (dry_run or yes) and sys.stdin.isatty()
    if is_table or asks:
        # The question is on stderr, and nobody should have to answer it with the list gone into a file.
        free_output.print_choices(shortlist, target.suggestions, err=asks and not (is_table and sys.stdout.isatty()))
    if due and not dry_run and (yes or not to_agree or (asks and _agrees(to_agree))):
        with render.progress("Freeing") as show:
            results = target.run(lambda kube: letting_go.free(kube, shortlist, show))
        if is_table:
            free_output.print_results(results, shortlist, target.suggestions)
    elif due:
        why = "this is a dry run" if dry_run else "you did not agree" if asks else "there is no terminal. Add --yes"
        render.line(f"Nothing was freed: {why}.", err=True)
    if not is_table:
        render.as_json(free_output.as_json(results, target.suggestions))
    outcomes = {one.outcome for one in results} - {Fate.FREED}
    sys.exit(2 if Fate.FAILED in outcomes else bool(outcomes))


def _agrees(choices: list[Choice]) -> bool:
    try:
        return click.confirm(free_output.question(choices), err=True)
    except click.Abort:  # Ctrl-C or Ctrl-D
        render.line(err=True)
        return False
