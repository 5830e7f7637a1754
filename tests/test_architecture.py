"""Imports point one way: from the public interface, through the drivers, to the mathematics."""

import ast
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import skstockout

ROOT = Path(skstockout.__file__).parent
COMPONENT_DEPENDENCIES = {"_config", "_data", "_parallel", "_stats"}
MODEL_PACKAGES = {"_availability", "_baselines", "_demand", "_detection", "_drivers"}
ALLOWED_IMPORTS = {
    "_stats": set(),
    "_config": set(),
    "_data": set(),
    "_io": {"_data", "_validation"},
    "_parallel": {"_data", "_stats"},
    "_availability": COMPONENT_DEPENDENCIES,
    "_baselines": COMPONENT_DEPENDENCIES,
    "_demand": COMPONENT_DEPENDENCIES,
    "_detection": COMPONENT_DEPENDENCIES | {"_demand"},
    "_drivers": COMPONENT_DEPENDENCIES | MODEL_PACKAGES,
}


def find_imports(paths):
    """Return the absolute names of everything that the modules import."""
    names = set()
    for path in paths:
        package = ".".join(path.relative_to(ROOT.parent).parts[:-1])
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names |= {f"{module}.{alias.name}" for alias in node.names}
    return names


def find_modules(name):
    paths = [*ROOT.glob(f"{name}.py"), *ROOT.glob(f"{name}/*.py")]
    assert paths
    return paths


def find_internal_imports(name):
    return {
        module.split(".")[1]
        for module in find_imports(find_modules(name))
        if module.startswith("skstockout.")
    } - {name}


@pytest.mark.parametrize("name", ALLOWED_IMPORTS)
def test_package_imports_only_lower_layers(name):
    assert find_internal_imports(name) <= ALLOWED_IMPORTS[name]


@pytest.mark.parametrize("name", ["datasets", "forecasting", "model_selection", "plotting", "spark"])
def test_public_module_does_not_import_the_model(name):
    assert not find_internal_imports(name) & MODEL_PACKAGES


def test_stats_uses_no_library_but_numpy_and_scipy():
    libraries = {module.split(".")[0] for module in find_imports(find_modules("_stats"))}
    assert libraries - sys.stdlib_module_names == {"numpy", "scipy", "skstockout"}


def test_one_module_imports_the_kernels_of_hmmlearn():
    paths = [path for path in ROOT.rglob("*.py") if "hmmlearn._hmmc" in find_imports([path])]
    assert [path.name for path in paths] == ["hmmlearn_backend.py"]
