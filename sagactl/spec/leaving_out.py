"""Makes a definition that skips the steps which a choice leaves out, or says why it cannot work.

Such a step gets a `when` that never holds, so every engine treats it as any other skipped step.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from jinja2 import nodes

from sagactl.errors import UsageError, did_you_mean
from sagactl.spec.checking.references import References
from sagactl.spec.choice import Choice
from sagactl.spec.definition import Definition, read_source
from sagactl.spec.kinds.table import kind_of
from sagactl.spec.language import syntax
from sagactl.spec.language.expressions import Expression, Reference
from sagactl.spec.language.templates import bare_expression
from sagactl.spec.problems import Finding, InvalidFileError, Path, Problem
from sagactl.spec.reading.yaml_nodes import read_yaml
from sagactl.spec.saga import StepSpec
from sagactl.spec.walking import actions_of, all_steps, children_of

_MOST_NAMED = 8


class Chosen(NamedTuple):
    definition: Definition
    # The ids of the steps that are left out, those inside blocks too.
    left_out: list[str]
    # What to tell whoever starts the run.
    notes: list[str]


def leave_out(definition: Definition, choice: Choice | None) -> Chosen:
    if choice is None:
        return Chosen(definition, [], [])
    copy = definition.copy()
    cut = _Cut(copy, choice)
    if findings := [*cut.unnamed_gates(), *cut.missing_results()]:
        raise _refusal(definition.file, findings)
    outermost = [cut.steps[path] for path in cut.out if path[:-2] not in cut.out]
    ids = [step["id"] for step in outermost]
    more = f" and {len(ids) - _MOST_NAMED:,} more" if ids[_MOST_NAMED:] else ""
    notes = [f"{choice.to_text()} leaves out {', '.join(ids[:_MOST_NAMED]) or 'nothing'}{more}"]
    notes += [f"{cut.steps[path]['id']} is left out, and {what}" for path, what in cut.gates()]
    for step in outermost:
        step["when"] = "false"
    copy.root["choice"] = choice.to_text()
    return Chosen(copy, [cut.steps[path]["id"] for path in cut.out], notes)


def _is_within(path: Path, block: Path) -> bool:
    return path[: len(block)] == block


def _comes_before(path: Path, other: Path) -> bool:
    """Whether the one step has ended when the other starts. Both are among the saga's `steps`."""
    for depth in range(1, min(len(path), len(other)), 2):
        if path[depth] != other[depth]:
            return path[depth - 1] == "steps" and int(path[depth]) < int(other[depth])
    return False


class _Cut:
    def __init__(self, definition: Definition, choice: Choice) -> None:
        self._definition, self._choice = definition, choice
        # In the order of the file.
        self.steps = dict(all_steps(definition.root))
        self._paths = {step["id"]: path for path, step in self.steps.items()}
        first = [self._find("--from", name) for name in [choice.first] if name is not None]
        only = [self._find("--only", name) for name in choice.only]
        skip = [self._find("--skip", name) for name in choice.skip]
        for path in (*first, *only):
            if any(_is_within(path, skipped) for skipped in skip):
                raise UsageError(f"step {self.steps[path]['id']} is both chosen and skipped")

        def is_out(path: Path) -> bool:
            is_picked = not only or any(_is_within(path, p) or _is_within(p, path) for p in only)
            is_passed = not is_picked or any(_comes_before(path, start) for start in first)
            is_passed &= path[0] == "steps" and "finally" not in path
            return is_passed or any(_is_within(path, p) for p in skip)

        self.out = {path: step for path, step in self.steps.items() if is_out(path)}
        # The steps that act or wait, as opposed to those that only hold others.
        self._leaves = [
            path
            for path, step in self.steps.items()
            if path[0] == "steps" and path not in self.out and not any(children_of(step, path))
        ]
        if not self._leaves:
            raise UsageError(f"{choice.to_text()} leaves no step to run")

    def _find(self, option: str, name: str) -> Path:
        path = self._paths.get(name)
        if path is None:
            head = self._paths.get(re.split(r"[.\[]", name)[0])
            if head is None:
                known = ", ".join(list(self._paths)[:20])
                hint = did_you_mean(name, self._paths) or f"; it has: {known}"
            elif "saga" in self.steps[head]:
                hint = "; a child saga is taken or left out whole"
            else:
                hint = "; write the step's own id, which stands for every item of a loop"
            raise UsageError(f"{option}: {self._definition.name} has no step '{name}'{hint}")
        if path[0] != "steps" and option != "--skip":
            raise UsageError(f"{option}: {name} is in `{path[0]}`, which only --skip changes")
        return path

    def gates(self) -> Iterator[tuple[Path, str]]:
        """The approvals and pivots that are left out."""
        for path, step in self.out.items():
            if what := _gate(step):
                yield path, f"is {what}"
            elif what := next(filter(None, map(_gate, self._in_child(step))), None):
                yield path, f"has {what}"

    def _in_child(self, step: StepSpec) -> Iterator[StepSpec]:
        files = [step["saga"]] if "saga" in step else []
        for file in files:
            for _, inner in all_steps(self._definition.documents[file]):
                yield inner
                if "saga" in inner and inner["saga"] not in files:
                    files.append(inner["saga"])

    def unnamed_gates(self) -> Iterator[Finding]:
        """One that comes after every chosen step guards none of them."""
        for path, what in self.gates():
            name = self.steps[path]["id"]
            if name in self._choice.skip or path[0] != "steps":
                continue
            if later := next((p for p in self._leaves if not _comes_before(p, path)), None):
                yield Finding(
                    path,
                    f"step {self.steps[later]['id']} would run without {name}, which {what}; "
                    f"if that is meant, add --skip {name}",
                )

    def missing_results(self) -> Iterator[Finding]:
        for path, expression in _Reads(self._definition).found:
            blocks = [path[:end] for end in range(2, len(path), 2) if path[:end] in self.steps]
            if any(block in self.out for block in blocks) or self._is_unused_default(path):
                continue
            conditions = [
                action["when"]
                for block in blocks
                for at, action in actions_of(self.steps[block], block)
                if "when" in action and _is_within(path, at) and path != (*at, "when")
            ]
            asked = {i for text in conditions for i in _asked_about(_tree(bare_expression(text)))}
            for reference in _unguarded(_tree(expression), asked):
                for missing in self._left_out_in(reference, expression):
                    yield Finding(path, self._lack(path, blocks, missing))

    def _lack(self, path: Path, blocks: list[Path], missing: str) -> str:
        reader, other_way = f"`{path[0]}`", ""
        if blocks:
            name = self.steps[blocks[-1]]["id"]
            is_undo = path[len(blocks[-1])] == "compensate"
            reader, other_way = f"{'the undo of ' * is_undo}step {name}", f" skip {name},"
        return (
            f"{reader} needs the result of {missing}, which is left out; run {missing} too,"
            f"{other_way} or write `| default(…)` here"
        )

    def _is_unused_default(self, path: Path) -> bool:
        if path[0] != "defaults":
            return False
        kept = (pair for pair in self.steps.items() if pair[0] not in self.out)
        actions = [action for at, step in kept for _, action in actions_of(step, at)]
        if path[1] != "headers":
            return not any((kind := kind_of(action)) and kind.is_command for action in actions)
        own = (action["http"].get("headers", {}) for action in actions if "http" in action)
        return all(str(path[2]).lower() in map(str.lower, headers) for headers in own)

    def _left_out_in(self, reference: Reference, whole: Expression) -> list[str]:
        """The steps whose results it reads, and that have none."""
        if reference[0] != "steps":
            return []
        path: Path = ()
        keys = [key for key in reference[1:] if isinstance(key, str)]
        while keys and (inner := self._paths.get(keys[0])) and (not path or inner[:-2] == path):
            path, keys = inner, keys[1:]
        if path in self.out:
            # A loop that is skipped has no items to ask.
            has_index = any(isinstance(key, int) for key in reference)
            is_of_no_item = has_index and self._paths[str(reference[1])] in self.out
            is_known = keys[:1] in (["state"], ["error"], ["changed"]) and not is_of_no_item
            return [] if is_known else [self.steps[path]["id"]]
        # A filter that is given a whole block may pick a step from it by name.
        words = [] if keys else re.findall(r"\w+", whole.source)
        named = {self._paths[word]: word for word in words if self._paths.get(word) in self.out}
        inside = (name for at, name in named.items() if _is_within(at, path))
        return [name for name in inside if f"{name}.state" not in whole.source]


def _gate(step: StepSpec) -> str | None:
    return "an approval" if "approval" in step else "a pivot" if step.get("pivot") else None


class _Reads(References):
    """Collects the expressions that read a step, each with its place."""

    def __init__(self, definition: Definition) -> None:
        self.found: dict[tuple[Path, Expression], None] = {}
        super().__init__(definition.root, lambda step: definition.documents.get(step["saga"]))

    def _reference(self, name: Reference, whole: Expression, path: Path, place: object) -> None:
        if name[0] == "steps":
            self.found[path, whole] = None

    def _comparison(self, *_: object) -> None:
        """They were checked as the file was loaded."""


def _tree(expression: Expression) -> nodes.Node:
    return syntax.parse(expression.source)


def _asked_about(condition: nodes.Node) -> Iterator[str | int]:
    """The steps of which a condition asks whether they have run."""
    for node in (condition, *condition.find_all(nodes.Node)):
        is_test = isinstance(node, nodes.Test) and node.name in ("defined", "undefined")
        name = syntax.reference_of(next(node.iter_child_nodes()) if is_test else node)
        if name and name[0] == "steps" and (is_test or name[-1] == "state"):
            yield from name[1:2]


def _unguarded(node: nodes.Node, asked: set[str | int]) -> Iterator[Reference]:
    """What an expression reads with no `default`, and without having asked if it is there."""
    if name := syntax.reference_of(node):
        if asked.isdisjoint(name[1:2]):
            yield name
        return
    children = list(node.iter_child_nodes())
    if isinstance(node, nodes.Filter | nodes.Test):
        if node.name in ("d", "default", "defined", "undefined"):
            children = children[1:]
    elif isinstance(node, nodes.CondExpr | nodes.And | nodes.Or):
        yield from _unguarded(children[0], asked)
        asked, children = asked | set(_asked_about(children[0])), children[1:]
    for child in children:
        yield from _unguarded(child, asked)


def _refusal(file: str, findings: list[Finding]) -> UsageError:
    """A definition keeps no line numbers, so its file is read again, unless it was a pipe."""
    if os.path.isfile(file):
        with suppress(UsageError):
            root, _ = read_yaml(read_source(file), file)
            placed = ((root.locate(f.path, f.at_key), f.message) for f in findings)
            problems = {Problem(file, at.line, at.column, message) for at, message in placed}
            return InvalidFileError(sorted(problems))
    return UsageError("\n".join(dict.fromkeys(finding.message for finding in findings)))
