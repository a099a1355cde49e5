"""The public callables, found by walking the packages."""

import inspect

# Hooks that a plug-in writes and that the library calls. Their class's docstring has the example.
HOOKS = {"Design", "Fitness", "Measure", "FrontierMeasure"}
# Internal bases whose methods are public.
SHARED = {"WeightedSample"}


def public_callables(*packages):
    """By name: each exported function and class, and the methods that the classes add."""
    found = {}
    for package in packages:
        exported = {name: getattr(package, name) for name in package.__all__}
        hooks = tuple(exported[name] for name in HOOKS - {"Fitness"} if name in exported)
        for name, public in exported.items():
            if inspect.isfunction(public):
                found[f"{package.__name__}.{name}"] = public
            elif inspect.isclass(public) and not issubclass(public, Exception):
                if name != "Fitness":
                    found[f"{package.__name__}.{name}"] = public
                if name not in HOOKS and not issubclass(public, hooks):
                    found |= {
                        f"{package.__name__}.{name}.{method}": getattr(public, method)
                        for base in public.__mro__
                        if base is public or base.__name__ in SHARED
                        for method in vars(base)
                        if not method.startswith("_")
                        and inspect.isroutine(getattr(public, method))
                        and not hasattr(getattr(public, method), "attrname")  # a cached property
                    }
    return found
