"""The Python package's public names, members and parameters, which griffe reads from its source.

Everything goes by the name that a program imports. So a class may move between private modules, and a method between
a class and its private bases.
"""

import ast
import importlib.util
from pathlib import Path

import griffe

_MODULES = ["photonflow", "photonflow.link", "photonflow.distributed"]
# No program calls these by name, or else `object` has them too.
_PLUMBING = {"__init__", "__post_init__", "__del__", "__slots__", "__repr__", "__reduce__"}
# What is simulated by default is no promise.
_FREE_DEFAULTS = {"photonflow.simulate"}

_Kind = griffe.ParameterKind
_BY_POSITION = (_Kind.positional_only, _Kind.positional_or_keyword)
_BY_NAME = (_Kind.positional_or_keyword, _Kind.keyword_only)


def describe(folder):
    source = Path(importlib.util.find_spec("photonflow").origin).parent
    extensions = griffe.load_extensions(_TupleAssignments())
    package = griffe.load("photonflow", search_paths=[source.parent], extensions=extensions, allow_inspection=False)
    public = {"photonflow.__version__": package.members["__version__"]}
    for path in _MODULES:
        module = package.modules_collection[path]
        for name in module.exports:
            if str(name) in module.members:
                public[f"{path}.{name}"] = _definition(module.members[str(name)])
    walk = _Walk(public)
    for name, definition in public.items():
        walk.add(name, definition)
    return walk.found


class _TupleAssignments(griffe.Extension):
    """Adds the attributes of `self.a, self.b = a, b`, which griffe passes over."""

    def on_function_instance(self, *, node, func, **_):
        if func.name != "__init__":
            return
        for target in ast.walk(node):
            is_set = isinstance(target, ast.Attribute) and isinstance(target.ctx, ast.Store)
            if is_set and ast.unparse(target.value) == "self" and target.attr not in func.parent.members:
                func.parent.set_member(target.attr, griffe.Attribute(target.attr))


def _definition(member):
    """Follows imports, and second names such as `PixelHistogram = PixelHistogram_d`."""
    if member.is_alias:
        member = member.final_target
    if member.is_attribute and member.parent.is_module and isinstance(member.value, griffe.ExprName):
        return _definition(member.modules_collection[member.value.canonical_path])
    return member


def _is_public(name):
    is_special = name.startswith("__") and name.endswith("__")
    return name not in _PLUMBING and (is_special or not name.startswith("_"))


class _Walk:
    """Collects the interface in `found`."""

    def __init__(self, public):
        self.found = {}
        self._public = public
        self._public_paths = {definition.path for definition in public.values()}

    def add(self, name, definition):
        if definition.is_class:
            self._add_class(name, definition)
        elif definition.is_function:
            self.found[name] = {"function"} | (definition.labels & {"classmethod", "staticmethod"})
            self._add_parameters(name, definition)
            self._add_unnamed_classes(f"{name}()", definition.returns, definition)
        elif definition.is_attribute:
            self.found[name] = {"attribute", "writable"} if _is_writable(definition) else {"attribute"}
            self._add_unnamed_classes(name, definition.annotation, definition)
        else:
            self.found[name] = {"module"}

    def _add_class(self, name, cls):
        self.found[name] = {"class"} | {f"subclass of {base}" for base in self._bases(cls)}
        if "__init__" in cls.all_members:
            self._add_parameters(name, _definition(cls.all_members["__init__"]))
        self._add_members(name, cls)

    def _add_members(self, name, cls):
        for key, member in cls.all_members.items():
            if _is_public(key):
                self.add(f"{name}.{key}", _definition(member))

    def _bases(self, cls):
        """Returns the bases that `except` and `isinstance` can name: our public ones, and those of others."""
        ours = {base.path for base in cls.mro()}
        bases = {name for name, definition in self._public.items() if definition.path in ours}
        for ancestor in (cls, *cls.mro()):
            paths = {base.canonical_path for base in ancestor.bases}
            bases |= {path for path in paths if not path.startswith(("photonflow.", "abc.", "typing."))}
        return bases

    def _add_parameters(self, name, function):
        parameters = list(function.parameters)
        if function.parent.is_class and "staticmethod" not in function.labels:
            del parameters[0]  # self or cls
        for position, parameter in enumerate(parameters):
            if parameter.kind is _Kind.var_positional:
                self.found[name].add("takes *args")
            elif parameter.kind is _Kind.var_keyword:
                self.found[name].add("takes **kwargs")
            else:
                self._add_parameter(name, parameter, position)

    def _add_parameter(self, name, parameter, position):
        traits = set()
        if parameter.kind in _BY_POSITION:
            traits.add(f"position {position}")
        if parameter.kind in _BY_NAME:
            traits.add("by name")
        if parameter.required:
            self.found[name].add(f"requires {parameter.name}")
        elif name not in _FREE_DEFAULTS:
            traits.add(f"default {parameter.default}")
        self.found[f"{name}({parameter.name})"] = traits

    def _add_unnamed_classes(self, name, annotation, owner):
        """Adds the members of a class that a program is given but cannot import, such as a histogram's axis."""
        if not isinstance(annotation, griffe.Expr):
            return
        for part in annotation.iterate(flat=True):
            if isinstance(part, griffe.ExprName) and part.canonical_path.startswith("photonflow."):
                cls = _lookup(owner, part.canonical_path)
                if cls is not None and cls.is_class and cls.path not in self._public_paths and cls is not owner.parent:
                    self._add_members(name, cls)


def _lookup(owner, path):
    """Returns None for a name that leads out of the package."""
    try:
        return _definition(owner.modules_collection[path])
    except (KeyError, griffe.AliasResolutionError):
        return None


def _is_writable(attribute):
    if "property" in attribute.labels:
        return "writable" in attribute.labels
    decorators = getattr(attribute.parent, "decorators", ())
    return not any("frozen=True" in str(decorator.value) for decorator in decorators)
