"""Reads a module's public names from its source, so that nothing is imported, PyTorch included."""

import ast
import functools
from pathlib import Path

import hcclang

PACKAGE = Path(hcclang.__file__).parent
UNLISTED = {"__repr__", "__str__"}


@functools.cache
def statements(module):
    path = PACKAGE.joinpath(*module.split(".")[1:])
    files = [path / "__init__.py", path.with_suffix(".py"), path.with_suffix(".pyi")]
    return ast.parse(next(filter(Path.is_file, files)).read_text()).body


def definition(module, name):
    """The module that defines a name, and the statement; or no statement, for a built-in."""
    for node in statements(module):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("hcclang."):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return definition(node.module, alias.name)
        elif name_of(node) == name:
            return module, node
    return module, None


def name_of(node):
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
    return getattr(node, "name", None)


def exported(module):
    """`__all__`, and what is imported `as` itself."""
    imports = [node for node in statements(module) if isinstance(node, ast.ImportFrom)]
    again = [alias.name for node in imports for alias in node.names if alias.asname == alias.name]
    return sorted([*ast.literal_eval(definition(module, "__all__")[1].value), *again])


def declared(node):
    """A function's parameters with their defaults, or a field's type."""
    if isinstance(node, ast.AnnAssign):
        return f"{name_of(node)}: {ast.unparse(node.annotation)}"
    if not isinstance(node, ast.FunctionDef):
        return name_of(node)
    if "property" in map(ast.unparse, node.decorator_list):
        return f"{node.name}: {ast.unparse(node.returns)}"
    for parameter in ast.walk(node.args):
        parameter.annotation = None
    return f"{node.name}({ast.unparse(node.args)})"


def is_public(name):
    return name not in UNLISTED and (not name.startswith("_") or name.endswith("__"))


def members(module, node, public):
    """A class's own and those of its private bases, by name; and its other bases."""
    found, bases = {}, []
    for name in map(ast.unparse, node.bases):
        home, base = definition(module, name)
        inherited, above = ({}, [name])
        if base is not None and name not in public:
            inherited, above = members(home, base, public)
        found, bases = found | inherited, bases + above
    for member in node.body:
        if name_of(member) not in (None, "__module__"):
            found[name_of(member)] = declared(member)
    for part in ast.walk(node):
        is_set = isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store)
        if is_set and ast.unparse(part.value) == "self":
            found.setdefault(part.attr, part.attr)
    return found, bases


def declarations(module):
    """A line for each public name, and for each member of a class."""
    public = exported(module)
    for name in public:
        home, node = definition(module, name)
        if isinstance(node, ast.ClassDef):
            found, bases = members(home, node, public)
            yield f"class {name}" + f"({', '.join(bases)})" * bool(bases)
            yield from (f"{name}.{found[key]}" for key in sorted(filter(is_public, found)))
        else:
            yield declared(node)
