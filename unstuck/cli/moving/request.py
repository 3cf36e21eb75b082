"""The command line of `unstuck move`, and the commands that repeat it."""

from dataclasses import dataclass

from unstuck.cli.options import Target
from unstuck.cli.output import render
from unstuck.kube.client import Kube
from unstuck.kube.installation import DEFAULT_NAME
from unstuck.kube.resources import Ref
from unstuck.moves.command import beginning, routes
from unstuck.moves.command.surveying import Selection
from unstuck.moves.move import argument_for
from unstuck.moves.state import Destination, MoverSpec
from unstuck.text import command


@dataclass(frozen=True)
class MoveRequest:
    target: Target
    selection: Selection
    destination: Destination
    image: str | None
    cancel: bool
    install_namespace: str
    to_class: str | None = None
    now: bool = False
    install_name: str = DEFAULT_NAME

    async def mover(self, kube: Kube) -> MoverSpec:
        return await beginning.mover_settings(kube, self.target.config, self.image, self.install_namespace)

    def again(self, only: Ref | None = None, *, cancel: bool = False) -> str:
        """The same command, or the same for one set. `say` adds the flags that reach the cluster."""
        ref = only or self.selection.ref
        namespace, name = ref.namespace, argument_for(ref)
        flags = routes.flags_of(self.destination) | {"to-class": self.to_class or "", "image": self.image or ""}
        words = [word for flag, value in flags.items() if value for word in (f"--{flag}", value)]
        sets = ("-n", namespace, name) if namespace else ("-A",)
        return command(
            "unstuck",
            "move",
            *filter(None, sets),
            *words,
            *["--cancel"] * cancel,
            *["--now"] * (self.now and not cancel),
        )

    def say(self, words: str, colour: str | None = None) -> None:
        render.line(self.target.suggestions.completed(words), colour)

    def say_where_old_volumes_are(self) -> None:
        where = ("-n", self.selection.namespace) if self.selection.namespace else ("-A",)
        self.say(f"The old volumes are set aside. See: {command('unstuck', 'volumes', *where)}")

    def say_how_to_go_on(self) -> None:
        self.say(f"Interrupted. No replica is held. To go on, run: {self.again(cancel=self.cancel)}", "yellow")
        if not self.cancel:
            self.say(f"To remove the new claims instead, run: {self.again(cancel=True)}")
