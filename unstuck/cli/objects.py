"""Naming objects and namespaces on the command line, as kubectl does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import click

from unstuck.cli import completion, options
from unstuck.cli.options import Command
from unstuck.kube.client import Kube
from unstuck.kube.objects import is_name
from unstuck.kube.resources import CLAIM, DAEMON_SET, DEPLOYMENT, JOB, SERVICE, STATEFUL_SET, Ref, Resource
from unstuck.text import quoted

CHANGEABLE = (STATEFUL_SET, DEPLOYMENT, DAEMON_SET, CLAIM, JOB, SERVICE)


@dataclass(frozen=True)
class Named:
    resource: Resource
    name: str

    @classmethod
    def parse(cls, text: str, kinds: Sequence[Resource]) -> "Named":
        """A name alone is of the first kind."""
        word, slash, name = text.rpartition("/")
        if not (resource := next((one for one in kinds if one.is_called(word)), None) if slash else kinds[0]):
            choices = ", ".join(f"{one.short_name}/NAME" for one in kinds)
            raise ValueError(f"{quoted(text)} is of no kind that this command takes; write one of: {choices}")
        if not is_name(name):
            raise ValueError(f"{quoted(name)} is not a Kubernetes name")
        return cls(resource, name)

    def within(self, namespace: str) -> Ref:
        return Ref(self.resource, namespace if self.resource.namespaced else "", self.name)


@dataclass(frozen=True)
class Scope:
    """The flags -n and -A."""

    given: str | None
    everywhere: bool

    def namespace(self, kube: Kube) -> str:
        """Empty for all. With neither flag it is that of the kubeconfig's context."""
        return "" if self.everywhere else self.given or kube.credentials.namespace


def scope_of(namespace: str | None, all_namespaces: bool, named: Named | None = None) -> Scope:
    if namespace and all_namespaces:
        raise click.UsageError("give -n or -A, not both")
    if named and named.resource.namespaced and all_namespaces:
        raise click.UsageError("an object needs its namespace: give -n in place of -A")
    return Scope(namespace, all_namespaces)


def argument(
    kinds: Sequence[Resource], name: str = "named", metavar: str = "[OBJECT]", **more: Any
) -> Callable[[Command], Command]:
    """Its value is a Named, or with `nargs=-1` a tuple of them."""
    parse = options.checked(lambda text: Named.parse(text, kinds))

    def callback(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(parse(context, parameter, one) for one in value)
        return parse(context, parameter, value)

    more.setdefault("required", False)
    return click.argument(name, metavar=metavar, callback=callback, shell_complete=completion.objects(kinds), **more)


namespace = options.namespace("The namespace. By default that of your kubeconfig's context.")
all_namespaces = click.option("-A", "--all-namespaces", is_flag=True, help="Every namespace.")
