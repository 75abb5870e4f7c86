"""The public surface as facts: each has a name, and a value that must never change.

It is what the public headers declare, what the manual shows, and what model files store."""

import dataclasses
import enum
import importlib
import inspect
import json
import re
import subprocess
import sys
import tempfile
from unittest import mock

from support import ROOT, cli

from . import FOLDER

RECORD = FOLDER / "surface.txt"

# Besides those that start with `size`. Ingot makes these, or a version says how long they are.
GROWING_STRUCTS = re.compile(r"ingot_(port|work|tiling|\w+_table)")

# Model files hold the numbers of these names, in the headers that say so or that number kernels.
STORED_HEADER = re.compile(r"[Ss]tored in model files|= FIRST_KERNEL_OF\(FAMILY_")
STORED_CONSTANTS = re.compile(
    r"(K|S|SIZE|BUFFER|OPERAND|STEP|REFRESH|SECTION|CPU|CAST|POOL(?!_ITEM|_AXES)|POOLING|ATTENTION"
    r"|RECURRENT|RECURRENCE|GATE|CUMULATE|SCATTER|REGION|FOREST|REGEX|AT)_\w+(?<!_COUNT)(?<!_PARAMS)"
)


def _clang(source, *flags, root):
    command = ["clang", "-D_GNU_SOURCE", f"-I{root}/include", f"-I{ROOT}/src", "-xc", "-", *flags]
    return subprocess.run(
        command, input=source, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def _members(declaration, kind):
    return [member for member in declaration.get("inner", []) if member["kind"] == kind]


def _structs(unit):
    """Each public struct's name and fields."""
    last = []
    for declaration in unit["inner"]:
        name = declaration.get("name", "")
        if declaration["kind"] == "RecordDecl":
            last = _members(declaration, "FieldDecl")
        elif not declaration.get("type", {}).get("qualType", "").startswith("struct"):
            last = []
        if last and name.startswith("ingot_"):
            yield name, last
            last = []


def _stored_headers():
    headers = sorted((ROOT / "src").rglob("*.h"))
    return [path for path in headers if STORED_HEADER.search(path.read_text())]


def c_facts(root=ROOT):
    headers = [f"ingot/{path.name}" for path in sorted((root / "include/ingot").iterdir())]
    source = "".join(f'#include "{header}"\n' for header in headers + _stored_headers())
    unit = json.loads(_clang(source, "-fsyntax-only", "-Xclang", "-ast-dump=json", root=root))
    macros = re.findall(
        r"#define (INGOT_\w+[A-Z])\b(?<!_H)", _clang(source, "-E", "-dM", root=root)
    )
    facts = {f"macro {name}": "" for name in macros}
    numbers = {"constant INGOT_MAX_RANK": "INGOT_MAX_RANK"}
    for declaration in _members(unit, "FunctionDecl") + _members(unit, "TypedefDecl"):
        if re.fullmatch(r"ingot_\w+[^_]", declaration["name"]):
            kind = declaration["type"]["qualType"]
            facts[f"c {declaration['name']}"] = re.sub(r"^(struct|enum) .*", r"\1", kind)
    for declaration in _members(unit, "EnumDecl"):
        for name in (member["name"] for member in _members(declaration, "EnumConstantDecl")):
            if name.startswith("INGOT_") or STORED_CONSTANTS.fullmatch(name):
                numbers[f"constant {name}"] = name
    for struct, fields in _structs(unit):
        grows = fields[0]["name"] == "size" or GROWING_STRUCTS.fullmatch(struct)
        numbers[f"{'least size' if grows else 'size'} {struct}"] = f"sizeof({struct})"
        for field in fields:
            facts[f"c {struct}.{field['name']}"] = field["type"]["qualType"]
            numbers[f"offset {struct}.{field['name']}"] = f"offsetof({struct}, {field['name']})"

    prints = "".join(f'printf("%lld ", (long long){text});\n' for text in numbers.values())
    with tempfile.TemporaryDirectory() as folder:
        program = f"{source}#include <stdio.h>\nint main(void) {{\n{prints}}}\n"
        _clang(program, "-o", f"{folder}/numbers", root=root)
        values = subprocess.check_output(f"{folder}/numbers", text=True).split()
    return facts | dict(zip(numbers, values, strict=True))


def _initializer(path, name):
    return re.search(rf"\b{name}\[\] = {{(.*?)\n}};", (ROOT / path).read_text(), re.S)[1]


def schema_facts():
    """Each stored field's position and encoding, such as "3, list of PlanOperand"."""
    source = (ROOT / "src/model/schema.c").read_text()
    encodings = dict.fromkeys(["U32", "I64", "SIZE", "BUFFER", "size_id_type"], "integer")
    encodings |= dict.fromkeys(["TEXT", "text_type", "bytes_type"], "bytes")
    facts = {}
    for variable, record, body in re.findall(r"(\w+) = RECORD\((\w+),(.*?);", source, re.S):
        encodings[variable] = record
        fields = re.findall(r"FIELD\(\w+,\s*(\w+),\s*(LIST_OF\()?&?(\w+)", body)
        for position, (name, is_list, kind) in enumerate(fields):
            encoding = f"list of {encodings[kind]}" if is_list else encodings[kind]
            facts[f"field {record}.{name}"] = f"{position}, {encoding}"
    assert len(facts) == source.count("FIELD(")
    return facts


def name_facts():
    refusal = cli("compile", "model.onnx", "--target", "none", status=2).stderr
    targets = re.search(r"the targets are native, (.*)", refusal)[1].split(", ")
    exports = re.findall(r'"(\w+)"', _initializer("src/compiler/standalone.c", "functions"))
    names = [f"target {name}" for name in targets] + [f"standalone {name}" for name in exports]
    return dict.fromkeys(names, "")


def _argument_facts(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = []
    for position, parameter in enumerate(parameters):
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            yield f"{name}({parameter.kind.name.lower()})", ""
            continue
        place = "keyword" if parameter.kind == parameter.KEYWORD_ONLY else f"position {position}"
        if parameter.default is parameter.empty:
            required.append(parameter.name)
        else:
            place += f", default {parameter.default!r}"
        yield f"{name}({parameter.name})", place
    yield name, f"needs {', '.join(required) or 'nothing'}"


def _class_facts(name, kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("ingot")]
    if issubclass(kind, enum.Enum):
        yield from ((f"{name}.{member.name}", str(member.value)) for member in kind)
        return
    if issubclass(kind, Exception):
        yield from ((f"{name} is {base.__name__}", "") for base in kind.__mro__[1:-3])
    is_result = dataclasses.is_dataclass(kind) and kind.__dataclass_params__.frozen
    if "__init__" in vars(kind) and not is_result:
        for fact, value in _argument_facts(name, kind):
            yield f"{name}()" if fact == name else fact, value
    for member in {m for base in own for m in [*vars(base), *inspect.get_annotations(base)]}:
        if not member.startswith("_"):
            yield from _object_facts(f"{name}.{member}", getattr(kind, member, None))


def _object_facts(name, thing):
    yield name, ""
    if inspect.isclass(thing):
        yield from _class_facts(name, thing)
    elif callable(thing):
        yield from _argument_facts(name, thing)


def python_facts():
    facts = {}
    for name in ("ingot", "ingot.backend"):
        importlib.import_module(name)
    with mock.patch.dict(sys.modules, {"ray": mock.Mock(), "ray.data": mock.Mock()}):
        sys.modules.pop("ingot.ray", None)
        for module in map(importlib.import_module, ["ingot", "ingot.backend", "ingot.ray"]):
            for name in module.__all__:
                facts.update(
                    _object_facts(f"python {module.__name__}.{name}", getattr(module, name))
                )
    return facts


def command_facts():
    facts = {}
    for command in re.findall(r"^  (\w+) ", cli("--help").stdout, re.MULTILINE):
        facts[f"command {command}"] = ""
        flags = re.findall(r"^  (?:(-\w),|   ) (--\S+) (\S?)", cli(command, "-h").stdout, re.M)
        for letter, flag, value in flags:
            facts[f"command {command} {flag}"] = "takes a value" if value else "a switch"
            if letter:
                facts[f"command {command} {letter}"] = flag
    return facts


def current():
    return c_facts() | schema_facts() | name_facts() | python_facts() | command_facts()


def documented(facts):
    """Leaves out the Python classes that the manual does not show, with their members, and the
    constructors that it does not call with arguments. The others follow ONNX Runtime's or ONNX's
    interfaces, which the manual takes over whole."""
    manual = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])

    def is_shown(fact):
        match = re.match(r"python ingot\.(?:backend\.|ray\.)?([A-Z]\w+)(\()?", fact)
        return not match or re.search(
            rf"[`.]{match[1]}" + (r"\([^)]" if match[2] else r"\b"), manual
        )

    return {name: value for name, value in facts.items() if is_shown(name)}


def recorded():
    pairs = (line.partition(" = ") for line in RECORD.read_text().splitlines())
    return {name: value for name, _, value in pairs}


def record(facts):
    lines = (f"{name} = {value}" if value else name for name, value in sorted(facts.items()))
    RECORD.write_text("\n".join([*lines, ""]))


def breaks(old, new):
    """What code that was written for `old` would trip over."""
    found = []
    for name, value in old.items():
        if name not in new:
            if not name.endswith(".reserved"):
                found.append(f"{name} is gone")
        elif int(new[name]) < int(value) if name.startswith("least") else new[name] != value:
            found.append(f"{name} was {value!r}, and is {new[name]!r}")
    for name in new.keys() - old.keys():
        if field := re.fullmatch(r"offset (\w+)\.\w+", name):
            size = old.get(f"least size {field[1]}") or old.get(f"size {field[1]}", 0)
            if int(new[name]) < int(size) and new[name] != old.get(f"offset {field[1]}.reserved"):
                found.append(f"{name} lies in padding that older callers leave unset")
    return found
