"""Writes reference.md from the docstrings, which are in NumPy's style: ``make reference``."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from simkern.text._news_cycle import Memes

PAGE = Path(__file__).with_name("reference.md")
MODULES = ["simkern", "simkern.text", "simkern.neighbors", "simkern.preprocessing", "simkern.dask"]
# Classes that have methods, and that users get only as results.
RESULTS = {"simkern.text": {"Memes": Memes}}
LISTS = ("Parameters", "Attributes", "Returns", "Raises")


class Reference:
    def __init__(self) -> None:
        self.members = {module: public_members(module) for module in MODULES}
        self.module = ""
        self.described: dict[object, str] = {}  # each method's first full name

    def blocks(self) -> Iterator[str]:
        yield "<!-- Written from the docstrings by `make reference`. Edit those. -->"
        yield "# API reference"
        rows = [
            f"| {link(module, module)} | {', '.join(link(n, f'{module}.{n}') for n in members)} |"
            for module, members in self.members.items()
        ]
        yield "\n".join(["| Module | Names |", "|---|---|", *rows])
        yield "Every other name is private. [Accuracy and limits](limits.md) applies throughout."
        for module, members in self.members.items():
            self.module = module
            yield f"## {module}"
            yield self.inline(inspect.getdoc(import_module(module)).split("\n\n")[0])
            for name, member in members.items():
                yield from self.entry("###", f"{module}.{name}", member)
                if inspect.isclass(member):
                    yield from self.methods(f"{module}.{name}", member)

    def methods(self, owner: str, cls: type) -> Iterator[str]:
        """Those that simkern defines. One that several classes share is described once."""
        own = [base for base in cls.__mro__ if base.__module__.startswith("simkern")]
        names = dict.fromkeys(name for base in own for name in vars(base) if name[0] != "_")
        members = {name: getattr(cls, name) for name in names}
        shared = [link(n, self.described[m]) for n, m in members.items() if m in self.described]
        if shared:
            yield f"It shares {', '.join(shared)} with the classes above."
        for name, member in members.items():
            is_own = isinstance(member, property) or (
                inspect.isroutine(member) and member.__module__.startswith("simkern")
            )
            if is_own and member not in self.described:
                self.described[member] = f"{owner}.{name}"
                yield from self.entry("####", f"{owner}.{name}", member)

    def entry(self, level: str, full_name: str, member: Any) -> Iterator[str]:
        yield f"{level} {full_name}"
        name = full_name.removeprefix(f"{self.module}.")
        if callable(member) and name not in RESULTS.get(self.module, ()):
            yield f"```python\n{signature(name, member)}\n```"
        summary, *rest = re.split(r"\n\n(\w+)\n-{3,}\n", inspect.getdoc(member))
        yield self.inline(summary)
        for title, body in zip(rest[::2], rest[1::2], strict=True):
            yield f"**{title}**"
            if title in LISTS:
                yield "\n".join(self.item(text, title) for text in re.split(r"\n(?=\S)", body))
            else:
                yield f"```pycon\n{body}\n```" if title == "Examples" else self.inline(body)

    def item(self, text: str, title: str) -> str:
        head, _, description = text.partition("\n")
        names, _, kind = head.partition(" : ")
        if title in ("Returns", "Raises") and not kind:
            head = f"*{self.inline(head)}*"
        else:
            head = ", ".join(f"`{name}`" for name in names.split(", "))
            head += f" (*{self.inline(kind)}*)" if kind else ""
        description = self.inline(" ".join(description.split()))
        return f"- {head}: {description}" if description else f"- {head}"

    def inline(self, text: str) -> str:
        """From reStructuredText to Markdown, with links to the names in single backquotes."""

        def convert(match: re.Match[str]) -> str:
            code, name, sign = match.groups()
            for target in (f"{self.module}.{name}", f"simkern.{name}", name or ""):
                module, _, member = target.rpartition(".")
                if member in self.members.get(module, ()):
                    return link(name, target)
            return f"\\{sign}" if sign else f"`{code or name}`"

        return re.sub(r"``(.+?)``|`(.+?)`|([*<])", convert, text, flags=re.DOTALL)


def public_members(name: str) -> dict[str, Any]:
    module = import_module(name)
    members = {name: getattr(module, name) for name in module.__all__ if name[0] != "_"}
    return members | RESULTS.get(name, {})


def link(label: str, heading: str) -> str:
    return f"[`{label}`](#{heading.lower().replace('.', '')})"


def signature(name: str, function: Any) -> str:
    """Without the annotations, which the parameters' descriptions say better."""
    parts = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind == parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        default = parameter.default
        if isinstance(default, tuple) and len(default) > 4:
            parts.append(f"{parameter.name}=({default[0]}, {default[1]}, ..., {default[-1]})")
        elif parameter.name != "self":
            value = "" if default is parameter.empty else f"={default!r}".replace("'", '"')
            parts.append(parameter.name + value)
    if len(line := f"{name}({', '.join(parts)})") <= 100:
        return line
    body = textwrap.fill(", ".join(parts), 96)
    return f"{name}(\n{textwrap.indent(body, '    ')}\n)"


def render() -> str:
    return "\n\n".join(Reference().blocks()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
