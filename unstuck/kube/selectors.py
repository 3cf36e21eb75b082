"""Label selectors, in the text form that kubectl takes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from unstuck.kube.objects import TEMPLATE_LABELS, Json, map_at, maps_at

_KEY = r"[A-Za-z0-9][\w./-]*"
_TERM = re.compile(
    rf"!\s*(?P<absent>{_KEY})"
    rf"|(?P<key>{_KEY})(?:\s*(?P<sign>==?|!=)\s*(?P<value>[\w.-]*)|\s+(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?"
)
_OPERATORS = {
    "In": "{key} in ({values})",
    "NotIn": "{key} notin ({values})",
    "Exists": "{key}",
    "DoesNotExist": "!{key}",
}


@dataclass(frozen=True, slots=True)
class Term:
    key: str
    values: frozenset[str] | None  # None stands for any value
    negated: bool


Selector = tuple[Term, ...]


def split(text: str) -> list[str]:
    """At each comma that is not within the parentheses of `in` or `notin`."""
    return re.split(r",(?![^(]*\))", text)


def parse(text: str) -> Selector:
    terms = []
    for part in split(text):
        found = _TERM.fullmatch(part.strip())
        if not found:
            raise ValueError("must be a label selector, such as app=db or tier in (a,b)")
        listed = found["value"] if found["sign"] else found["values"]
        values = None if listed is None else frozenset(value.strip() for value in listed.split(","))
        negated = bool(found["absent"]) or found["sign"] == "!=" or found["word"] == "notin"
        terms.append(Term(found["absent"] or found["key"], values, negated))
    return tuple(terms)


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    for term in selector:
        if (term.key in labels and (term.values is None or labels[term.key] in term.values)) == term.negated:
            return False
    return True


def as_text(selector: Json) -> str:
    terms = [f"{key}={value}" for key, value in sorted(map_at(selector, "matchLabels").items())]
    for term in maps_at(selector, "matchExpressions"):
        form = _OPERATORS.get(str(term.get("operator")), "{key} ?")
        terms.append(form.format(key=term.get("key"), values=",".join(term.get("values") or ())))
    return ",".join(terms)


def keys_of(selector: Json) -> set[str]:
    return {*map_at(selector, "matchLabels"), *(term["key"] for term in maps_at(selector, "matchExpressions"))}


def selects(selector: Json, labels: Mapping[str, str]) -> bool:
    """For a selector as objects hold it. One with an operator that does not exist selects nothing."""
    terms = [Term(key, frozenset({str(value)}), False) for key, value in map_at(selector, "matchLabels").items()]
    for term in maps_at(selector, "matchExpressions"):
        if (operator := str(term.get("operator"))) not in _OPERATORS:
            return False
        listed = term.get("values")
        values = frozenset(map(str, listed if isinstance(listed, list) else ())) if operator.endswith("In") else None
        terms.append(Term(str(term.get("key")), values, "Not" in operator))
    return matches(tuple(terms), labels)


def needed_by(workload: Json, labels: Json) -> Json:
    """The least merge patch after which the workload's selector matches these labels. Its values are the template's."""
    selector, asked = map_at(workload, "spec", "selector"), map_at(workload, *TEMPLATE_LABELS)
    has = {key: value for key, value in labels.items() if value is not None}
    unmet = [key for key, value in map_at(selector, "matchLabels").items() if has.get(key) != value]
    terms = maps_at(selector, "matchExpressions")
    unmet += [str(term.get("key")) for term in terms if not selects({"matchExpressions": [term]}, has)]
    return {key: asked.get(key) for key in unmet}
