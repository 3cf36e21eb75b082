"""The reader of YAML and JSON, beside PyYAML's own loader and its tree of nodes."""

import json
import random

import pytest
import yaml

from unstuck import documents
from unstuck.documents import limits, yaml_reader
from unstuck.documents.limits import BadFile, Batch

SEEDS = range(400)
SCALARS = [
    *("a", "b c", "é", "😀", "yes", "Off", "~", "null", "'null'", '"1"', "1", "-0", "010", "0x1F", "0b11", "1_000"),
    *("1.5", "1e3", "1.0e+3", ".inf", "22:30", "1:2:3.5", "2024-02-31", "=", "''", "!!str 1", "!!int '7'", "! 12"),
    *("!!float 1", "!!binary aGk=", "!!null x"),
]
KEYS = ["a", "b", "c", "'a'", "'<<'", "9000", "on", "="]


class Plain(yaml.CSafeLoader):
    """With kubectl's reading of dates, times and `=`."""


for tag in ("timestamp", "value", "int", "float"):
    Plain.add_constructor(
        f"tag:yaml.org,2002:{tag}",
        lambda loader, node: (
            yaml.CSafeLoader.yaml_constructors[node.tag](loader, node)
            if node.tag.endswith(("int", "float")) and ":" not in node.value
            else node.value
        ),
    )


def written(seed):
    """Documents with anchors, aliases, merge keys and repeated keys, spread over many lines."""
    dice = random.Random(seed)

    def node(depth, anchors, mergeable):
        if anchors and dice.random() < 0.2:
            return f"*{dice.choice(anchors)} "
        name, kind = f"n{dice.getrandbits(40)}", dice.choice("slmm" if depth else "lm") if depth < 4 else "s"
        if kind == "s":
            text = dice.choice(SCALARS)
        elif kind == "l":
            text = "[" + ",\n ".join(node(depth + 1, anchors, mergeable) for _ in range(dice.randrange(4))) + "]"
        else:
            merged = dice.sample(mergeable, min(len(mergeable), dice.randrange(3)))
            pairs = [f"{dice.choice(KEYS)}: {node(depth + 1, anchors, mergeable)}" for _ in range(dice.randrange(4))]
            if merged:
                aliases = ", ".join(f"*{one} " for one in merged)
                pairs.insert(dice.randrange(len(pairs) + 1), f"<<: [{aliases}]" if merged[1:] else f"<<: {aliases}")
            text = "{" + ",\n ".join(pairs) + "}"
        if dice.random() < 0.6:
            return text
        anchors.append(name)
        if kind == "m" and not merged:  # PyYAML lets a key that it meets twice through merges keep the wrong place
            mergeable.append(name)
        return f"&{name} {text}"

    return "".join("---\n" * dice.randint(1, 2) + node(0, [], []) + "\n" for _ in range(dice.randint(1, 3)))


def roots(text):
    return list(yaml.compose_all(text, Plain))


def below(node):
    return [] if node.id == "scalar" else node.value if node.id == "sequence" else sum(node.value, ())


def lines(node, path=()):
    """The line of each field. Once PyYAML has built a mapping, its node holds the merged keys before its own."""
    if node.id == "mapping":
        children = {key.value: (key, value) for key, value in node.value}
    else:
        children = {index: (item, item) for index, item in enumerate(below(node))}
    for step, (marked, child) in children.items():
        yield (*path, step), marked.start_mark.line + 1
        yield from lines(child, (*path, step))


def test_values_and_the_order_of_keys_are_those_of_pyyaml():
    for text in map(written, SEEDS):
        expected = [one for one in yaml.load_all(text, Plain) if one is not None]
        assert repr([one.data for one in documents.parse(text, "f")]) == repr(expected), text


def test_an_error_has_the_line_of_its_field_or_of_the_nearest_parent():
    for text in map(written, SEEDS):
        filled = [root for root in roots(text) if Plain("").construct_document(root) is not None]
        for document, root in zip(documents.parse(text, "f"), filled, strict=True):
            for path, line in [((), root.start_mark.line + 1), *lines(root)]:
                for asked in (path, (*path, "missing", 0)):
                    assert str(document.error(asked, "x")) == f"f, line {line}: x", (text, asked)


def size(node):
    return len(node.value) + sum(map(size, below(node)))


def values(node):
    return 1 + sum(map(values, below(node)))


def depth(node):
    return 0 if node.id == "scalar" else 1 + max(map(depth, below(node)), default=0)


@pytest.mark.parametrize(
    ("module", "limit", "measure", "total", "says"),
    [
        (yaml_reader, "MAX_BYTES", size, sum, "with its aliases expanded"),
        (limits, "MAX_VALUES", values, sum, "brings the input over"),
        (yaml_reader, "MAX_NODES", values, max, "holds a YAML document over"),
        (yaml_reader, "MAX_DEPTH", depth, max, "nested deeper"),
    ],
)
def test_each_limit_is_exact_with_aliases_expanded(monkeypatch, module, limit, measure, total, says):
    for text in map(written, SEEDS):
        needed = total(map(measure, roots(text)))
        monkeypatch.setattr(module, limit, needed)
        documents.parse(text, "f")
        monkeypatch.setattr(module, limit, needed - 1)
        with pytest.raises(BadFile, match=says):
            documents.parse(text, "f")


def test_a_damaged_text_is_refused_if_pyyaml_refuses_it_and_read_alike_if_not():
    refused = 0
    for seed in SEEDS:
        dice, text = random.Random(seed), written(seed)
        place = dice.randrange(4, len(text))
        text = text[:place] + dice.choice(["", "]", "{", "'", ": ", "*", "!x ", "\x07", "? []"]) + text[place + 1 :]
        try:
            expected = [one for one in yaml.load_all(text, Plain) if one is not None]
        except (yaml.YAMLError, ValueError):
            refused += 1
            with pytest.raises(BadFile, match=r"^f, line \d+: "):
                documents.parse(text, "f")
        else:
            assert repr([one.data for one in documents.parse(text, "f")]) == repr(expected), text
    assert 0 < refused < len(SEEDS)


def test_json_counts_its_values_and_finds_its_lines_as_yaml_does(monkeypatch):
    data = {"a": [1, -2.5e30, None, True, {}, []], 'b"\\': {"c, d: [": "\\", "": ["é}"]}}
    one = json.dumps(data, indent="\t")
    (root,), text = roots(one.replace("\t", " ")), f"{one}\n{one}\n"
    monkeypatch.setattr(limits, "MAX_VALUES", 3 * values(root))
    batch, above = Batch(), one.count("\n") + 1
    _, second = documents.parse(text, "f", batch)
    assert all(str(second.error(path, "x")) == f"f, line {above + line}: x" for path, line in lines(root))
    with pytest.raises(BadFile, match=r"next: .* keys and values"):
        documents.parse(one, "next", batch)


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("a: &x 1\nb: &x 2\nc: *x", {"a": 1, "b": 2, "c": 2}),
        ("<<: {a: 1, b: 1}\n<<: {b: 2}", {"a": 1, "b": 2}),
        ("- &b {x: 1}\n- <<: [{<<: *b}, {<<: *b, x: 2}]", [{"x": 1}, {"x": 1}]),
        ("a: <<", {"a": "<<"}),
        ("a: !!set {x}\nb: !!omap [{c: 1}]", {"a": {"x": None}, "b": [{"c": 1}]}),
    ],
)
def test_where_pyyaml_and_kubectl_differ_these_are_read_as_kubectl_does(text, data):
    assert documents.parse(text, "f")[0].data == data


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("a: &x 1\n---\nb: *x", "line 3: is not valid YAML: found undefined alias 'x'"),
        ("a: 1\nb: {<<: [[1]]}", "line 2: is not valid YAML: only mappings can be merged"),
        ("a: 1\nb: {{ .Values.b }}", "line 2: is not valid YAML: a list or a mapping stands where a key must ("),
        ("a: 1\nb: !Ref {c: 1}", "line 2: is not valid YAML: could not determine a constructor for the tag '!Ref'"),
        ("a: !x 1\nb: c: d", "line 2: is not valid YAML: mapping values are not allowed"),
        ("a: 1\nb: !!bool maybe", "line 2: holds a value that YAML cannot read"),
        ("a: 1\nb: !!int ''", "line 2: holds a value that YAML cannot read"),
        ("a: &a {b: 1}\nc:\n  <<: *a\n  b: 2\n  'b': 3", "line 5: the key b is given twice"),
    ],
)
def test_an_error_names_its_line(text, says):
    with pytest.raises(BadFile) as raised:
        documents.parse(text, "f", unique_keys=True)
    assert says in str(raised.value)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_field_is_found_after_wide_characters_and_in_an_indented_document(end):
    _, second = documents.parse("é: 😀😀😀😀😀😀\n---\n# é\n  a: 1\n  b:\n    c: 2\n".replace("\n", end), "f")
    assert str(second.error(("b", "c"), "x")) == "f, line 6: x"
