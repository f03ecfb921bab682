"""The reference pages list the whole public API and command line, and nothing that does not exist."""

import ast
import dataclasses
import inspect
import re
from enum import EnumType
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import pytest
from typer.main import get_command

import edge_align
from edge_align.cli.main import app

DOCS = Path(__file__).parents[1] / "docs"
PROGRAM = get_command(app)
RETURNED_NOT_BUILT = {"Aligner", "Detector", "EdgeAlignError", "Face"}  # Users never call these constructors.


def sections(page, levels):
    """Map each heading of the given levels, such as "2,3", to the text up to the next such heading."""
    _, *parts = re.split(rf"(?m)^#{{{levels}}} (.*)\n", (DOCS / page).read_text())
    return dict(zip(parts[::2], parts[1::2], strict=True))


def code_headings(page_sections):
    return {heading.strip("`") for heading in page_sections if re.fullmatch(r"`[^`]+`", heading)}


def table_rows(text, *first_columns):
    """Map each name in the first cell to the row's other cells, for tables whose first column has such a title."""
    rows = {}
    for title, body in re.findall(r"(?m)^\| ([^|]+) \|.*\n\|---.*\n((?:\|.*\n)+)", text):
        for line in body.splitlines() if title in first_columns else ():
            first, *others = (cell.strip() for cell in line.strip("|").split("|"))
            rows |= dict.fromkeys(re.findall(r"`([\w-]+)[^`]*`", first), others)
    return rows


def public_members():
    """Map each exported name, and each public method as "Class.method", to its object."""
    members = {name: getattr(edge_align, name) for name in edge_align.__all__}
    for owner, value in list(members.items()):
        for name in vars(value) if inspect.isclass(value) else ():
            method = getattr(value, name, None)
            # A method that takes the package's own settings record is for other modules, as users cannot make one.
            if name[0] != "_" and inspect.isroutine(method) and "settings" not in inspect.signature(method).parameters:
                members[f"{owner}.{name}"] = method
    return members


API, COMMANDS = sections("python-api.md", "2,3"), sections("commands.md", "2")
MEMBERS = public_members()
CALLABLES = sorted(MEMBERS.keys() - RETURNED_NOT_BUILT)


def parameters_of(name):
    parameters = inspect.signature(MEMBERS[name]).parameters.values()
    return [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]


def test_each_public_name_and_method_has_a_section():
    assert code_headings(API) == set(MEMBERS)


@pytest.mark.parametrize("name", CALLABLES)
def test_the_signature_is_the_real_one(name):
    (documented,) = re.findall(r"```text\n(.*?)```", API[f"`{name}`"], re.DOTALL)
    real = f"{name}{inspect.Signature(parameters_of(name))}"

    def normalised(signature):
        called, arguments = signature.strip().split("(", 1)
        return called, ast.unparse(ast.parse(f"def _({arguments}: ..."))

    assert normalised(documented) == normalised(real)


@pytest.mark.parametrize("name", CALLABLES)
def test_each_parameter_is_explained(name):
    shared = table_rows(sections("python-api.md", "2")["Shared parameters"], "Parameter")
    section, real = API[f"`{name}`"], {each.name for each in parameters_of(name)}
    assert real <= shared.keys() | table_rows(section, "Parameter", "Field").keys()
    assert table_rows(section, "Parameter").keys() <= real


def test_each_field_of_a_result_is_explained():
    face, hints = API["`Face`"], get_type_hints(edge_align.Face)
    fields = {field.name for field in dataclasses.fields(edge_align.Face) if field.name[0] != "_"}
    assert table_rows(face, "Attribute").keys() == fields
    for name in (*hints["pose"]._fields, *hints["openness"]._fields):
        assert f"`{name}`" in face
    (detection,) = get_args(get_type_hints(edge_align.Detector.detect)["return"])
    assert table_rows(API["`Detector.detect`"], "Field").keys() == set(detection._fields)


def test_each_field_of_distills_reports_is_explained():
    reports = get_args(get_type_hints(edge_align.distill)["return"])
    fields = {field.name for report in reports for field in dataclasses.fields(report)}
    assert table_rows(API["`distill`"], "Field").keys() == fields


def spellings(parameter):
    is_option = parameter.param_type_name == "option"
    return [*parameter.opts, *parameter.secondary_opts] if is_option else [parameter.name.upper()]


def choices(hint):
    """The values of the enum or Literal in a type hint such as `list[Kind] | None`."""
    if get_origin(hint) is Literal:
        return get_args(hint)
    if isinstance(hint, EnumType):
        return [member.value for member in hint]
    return [choice for part in get_args(hint) for choice in choices(part)]


def option_rows(command):
    return table_rows(COMMANDS[f"`{command}`"], "Argument or option", "Option")


def test_each_command_has_a_section():
    assert code_headings(COMMANDS) == set(PROGRAM.commands)


@pytest.mark.parametrize("command", PROGRAM.commands)
def test_a_command_lists_exactly_its_arguments_and_options(command):
    real = {name for parameter in PROGRAM.commands[command].params for name in spellings(parameter)}
    assert option_rows(command).keys() == real


@pytest.mark.parametrize("command", PROGRAM.commands)
def test_defaults_and_choices_are_the_real_ones(command):
    rows, hints = option_rows(command), get_type_hints(PROGRAM.commands[command].callback)
    for parameter in PROGRAM.commands[command].params:
        name, real = spellings(parameter)[0], parameter.default
        default, meaning = rows[name]
        assert (default == "required") == parameter.required, name
        if isinstance(real, bool):
            assert default == ("on" if real else "off"), name
        elif isinstance(real, str | int | float):
            assert default == (f"`{real}`" if isinstance(real, str) else f"`{real:g}`"), name
        for choice in choices(hints[parameter.name]):
            assert f"`{choice}`" in meaning, name


def test_the_pages_mention_every_option_and_no_other():
    commands = (PROGRAM, *PROGRAM.commands.values())
    real = {name for command in commands for parameter in command.params for name in spellings(parameter)}
    text = (DOCS / "commands.md").read_text() + (DOCS / "python-api.md").read_text()
    assert set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text)) == {name for name in real if name[0] == "-"} | {"--help"}
