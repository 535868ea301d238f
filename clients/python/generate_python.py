"""Writes tumble/commands.py and tumble/schema.py from the server's command table. Run it when that changes."""
import json
import keyword
import pathlib
import textwrap
from typing import Any

Field = dict[str, Any]

HERE = pathlib.Path(__file__).resolve().parent
NOTICE = "# Written by generate_python.py from docs/commands.json. Do not edit."
PLAIN = {"bool": "bool", "integer": "int", "number": "float", "text": "str", "bytes": "bytes", "any": "Any", "id": "Id"}
GIVEN = {"vector": "Numbers", "rotation": "Numbers", "floats": "Numbers | bytes", "indices": "Numbers | bytes"}


def pascal(name: str) -> str:
    return name.title().replace(".", "")


def argument(field: Field) -> str:
    """A key that Python reserves, such as `from`, takes an underscore."""
    return str(field["name"]) + "_" * keyword.iskeyword(field["name"])


def passed(field: Field) -> str:
    name = field["name"]
    return f'**{{"{name}": {name}_}}' if keyword.iskeyword(name) else f"{name}={name}"


def type_of(field: Field, is_result: bool) -> str:
    """A result has exactly one type; a parameter may be anything that is sent as that type."""
    match kind := field["type"]:
        case "choice":
            return "str" if is_result else f"Literal[{', '.join(map(json.dumps, field['choices']))}]"
        case "map":
            return str(field["schema"]) + (" | None" if field.get("default", 0) is None else "")
        case "named":
            return f"Mapping[str, {type_of(field['item'], is_result)}]"
        case "either":
            return " | ".join(type_of(form, is_result) for form in field["forms"])
        case "vector" | "rotation" if is_result:
            return "list[float]"
        case "list" if not is_result and field["item"]["type"] in ("number", "id"):
            return "Numbers" if field["item"]["type"] == "number" else "Ids"
        case "list":
            return f"{'list' if is_result else 'Sequence'}[{type_of(field['item'], is_result)}]"
    return (PLAIN | GIVEN)[kind]


def typed_dict(name: str, fields: list[Field], is_result: bool) -> str:
    lines = [f"class {name}(TypedDict):"]
    for field in fields:
        kind = type_of(field, is_result)
        lines.append(f"    {field['name']}: {kind if field.get('required') else f'NotRequired[{kind}]'}")
    return "\n".join(lines)


def fill(items: list[str], indent: int) -> str:
    """Joins with commas, and breaks lines only between items."""
    text = ", ".join(item.replace(" ", "\0") for item in items)
    return textwrap.fill(text, 118, initial_indent=" " * indent, subsequent_indent=" " * indent).replace("\0", " ")


def method(command: Field, common: list[Field]) -> str:
    required = [field for field in command["params"] if field.get("required")]
    optional = [field for field in command["params"] + common if not field.get("required")]
    parameters = ["self", *(f"{argument(field)}: {type_of(field, False)}" for field in required), "*",
                  *(f"{argument(field)}: {type_of(field, False)} | None = None" for field in optional)]
    result = pascal(command["name"]) + "Result" if command["result"] else "None"
    arguments = [json.dumps(command["name"]), *map(passed, required + optional)]
    about = textwrap.fill(f'"""{command["about"]}"""', 120, initial_indent=" " * 8, subsequent_indent=" " * 8)
    start, end = (f"return cast({result}, self.call(", "))") if command["result"] else ("self.call(", ")")
    return (f"    def {command['name'].replace('.', '_')}(\n{fill(parameters, 8)}\n    ) -> {result}:\n{about}\n"
            f"        {start}\n{fill(arguments, 12)}{end}")


def sources() -> dict[pathlib.Path, str]:
    table = json.loads((HERE / "../../docs/commands.json").read_text(encoding="utf-8"))
    commands = [command for command in table["methods"] if command["name"] != "batch"]  # Client.batch raises errors
    records = {name: (fields, name in ("Event", "Entry", "Hit")) for name, fields in table["schemas"].items()}
    records |= {pascal(each["name"]) + "Result": (each["result"], True) for each in commands if each["result"]}
    schema = [f'''{NOTICE}
"""The maps that commands take and return."""
from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict

from .values import Id, Numbers''', *(typed_dict(name, *record) for name, record in records.items())]

    methods = "\n\n".join(method(command, table["common_params"]) for command in commands)
    used = sorted(set(records) & set(methods.translate(str.maketrans("[]():,", "      ")).split()))
    return {HERE / "tumble/schema.py": "\n\n\n".join(schema) + "\n", HERE / "tumble/commands.py": f'''{NOTICE}
"""A method for each of the server's commands."""
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal, cast

from .schema import (
{fill(used, 4)})
from .values import Id, Ids, Numbers


class Commands(ABC):
    @abstractmethod
    def call(self, method: str, /, **params: Any) -> dict[str, Any]:
        """Sends a command and returns its result."""

{methods}
'''}


if __name__ == "__main__":
    for path, source in sources().items():
        path.write_text(source, encoding="utf-8")
