"""Find plugins through the entry-point group `lyakit`, and look their parts up by name."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, cast

import pluggy

import lyakit
from lyakit._support.errors import LyakitError, unknown_name

if TYPE_CHECKING:
    from lyakit.interfaces.degrader import Degrader
    from lyakit.interfaces.estimator import RedshiftEstimator
    from lyakit.interfaces.fitter import Fitter
    from lyakit.interfaces.geometry import Geometry

hookimpl = pluggy.HookimplMarker("lyakit")
_hookspec = pluggy.HookspecMarker("lyakit")

KINDS = {
    "geometry": ("lyakit_geometries", "Geometry"),
    "degrader": ("lyakit_degraders", "Degrader"),
    "fitter": ("lyakit_fitters", "Fitter"),
    "estimator": ("lyakit_estimators", "RedshiftEstimator"),
    "measurer": ("lyakit_measurers", "Measurer"),
    "reader": ("lyakit_readers", "Reader"),
    "instrument": ("lyakit_instruments", "Instrument"),
}
"""For each kind of part, its hook and its interface."""


class Hooks:
    """Each hook returns a list of classes or, for instruments, of instances."""

    @_hookspec
    def lyakit_geometries(self) -> None: ...

    @_hookspec
    def lyakit_degraders(self) -> None: ...

    @_hookspec
    def lyakit_fitters(self) -> None: ...

    @_hookspec
    def lyakit_estimators(self) -> None: ...

    @_hookspec
    def lyakit_measurers(self) -> None: ...

    @_hookspec
    def lyakit_readers(self) -> None: ...

    @_hookspec
    def lyakit_instruments(self) -> None: ...


@dataclass(frozen=True)
class Part:
    """A class or an instrument that a plugin provides."""

    kind: str
    name: str
    plugin: str
    factory: Any
    installed: bool = True
    """If not, other processes cannot find it for themselves."""


@dataclass
class Registry:
    parts: list[Part] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    """Why each broken plugin did not load."""
    versions: dict[str, str] = field(default_factory=dict)
    """That of each plugin, by its name."""

    def add(self, name: str, plugin: object, installed: bool = True) -> None:
        """Register a module or object that has hooks. If it is faulty, none of it is."""
        # A manager of its own pins a misspelt hook or an exception on this plugin alone.
        manager = pluggy.PluginManager("lyakit")
        manager.add_hookspecs(Hooks)
        manager.register(plugin, name)
        manager.check_pending()
        parts = [
            _part(kind, name, factory)
            for kind, (hook, _) in KINDS.items()
            for factories in getattr(manager.hook, hook)()
            for factory in factories
        ]
        if not parts:
            raise LyakitError("it provides nothing; is its hook marked with @lyakit.hookimpl?")
        self.parts += [replace(part, installed=installed) for part in parts]

    def names(self, kind: str) -> list[str]:
        return sorted({part.name for part in self.parts if part.kind == kind})

    def broken(self) -> str:
        return "".join(f" The plugin {name} failed: {why}." for name, why in self.failures.items())

    def find(self, kind: str, name: str) -> Any:
        matches = [part for part in self.parts if (part.kind, part.name) == (kind, name)]
        if not matches:
            raise LyakitError(f"{unknown_name(kind, name, self.names(kind))}{self.broken()}")
        if len(matches) > 1:
            plugins = " and ".join(part.plugin for part in matches)
            raise LyakitError(f"The plugins {plugins} both claim the {kind} {name!r}. Remove one.")
        return matches[0].factory

    def create(self, kind: str, name: str, options: dict[str, Any]) -> Any:
        factory = self.find(kind, name)
        accepted: Mapping[str, inspect.Parameter]
        accepted = inspect.signature(factory).parameters if options else {}
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
            for option in options.keys() - accepted.keys():
                raise unknown_name(f"option for the {kind} {name!r}:", option, accepted)
        return _made(factory, options)


def _made(factory: Any, options: dict[str, Any]) -> Any:
    """Settings that check themselves word their own faults."""
    return factory.read(options) if hasattr(factory, "model_fields") else factory(**options)


def _part(kind: str, plugin: str, factory: Any) -> Part:
    interface = KINDS[kind][1]
    if kind == "instrument":
        if not isinstance(factory, getattr(lyakit, interface)):
            raise LyakitError(f"{factory!r} is not a lyakit.{interface}")
    elif not (inspect.isclass(factory) and issubclass(factory, getattr(lyakit, interface))):
        raise LyakitError(f"{factory!r} is not a subclass of lyakit.{interface}")
    if inspect.isabstract(factory):
        missing: Iterable[str] = sorted(vars(factory)["__abstractmethods__"])
        raise LyakitError(f"{factory.__name__} does not define {', '.join(missing)}")
    return Part(kind, factory.name, plugin, factory)


@cache
def installed() -> Registry:
    """Every installed plugin. A broken one is recorded, and the rest still load."""
    registry = Registry()
    version_of = cache(lambda distribution: distribution.version if distribution else "unknown")
    for entry_point in sorted(entry_points(group="lyakit"), key=lambda point: point.name):
        try:
            registry.add(entry_point.name, entry_point.load())
            registry.versions[entry_point.name] = version_of(entry_point.dist)
        except (Exception, SystemExit) as error:
            registry.failures[entry_point.name] = f"{type(error).__name__}: {error}"
    return registry


def register(plugin: object, name: str | None = None) -> None:
    """Add a plugin that is not installed, such as one written in a notebook."""
    name = name or getattr(plugin, "__name__", type(plugin).__name__)
    registry = installed()
    others = Registry([part for part in registry.parts if part.plugin != name])
    try:
        others.add(name, plugin, installed=False)
    except (LyakitError, TypeError) as error:
        raise LyakitError(
            f"Cannot register {name}: {error} Give a module, or an instance, whose hook returns "
            "a list of your classes."
        ) from error
    registry.parts = others.parts
    registry.versions[name] = str(getattr(plugin, "__version__", "unknown"))


def split_part(part: Any) -> tuple[Any, dict[str, Any]]:
    """A name, class or instance, and the options that came with it: as `(name, options)`, or as
    the other keys of `{"name": ...}`."""
    if isinstance(part, tuple | list) and len(part) == 2 and isinstance(part[1], Mapping):
        return part[0], dict(part[1])
    if isinstance(part, Mapping) and "name" in part:
        flat = {key: value for key, value in part.items() if key not in ("name", "options")}
        return part["name"], flat | dict(part.get("options", {}))
    return part, {}


def kind_of(method: Any, kinds: Sequence[str]) -> str:
    """Which of these `kinds` of part a method is, by its name, its class or an instance."""
    part, registry = split_part(method)[0], installed()
    if isinstance(part, str):
        claims = {entry.kind: entry.plugin for entry in registry.parts if entry.name == part}
        found = [kind for kind in kinds if kind in claims]
        if found[1:]:
            plugins = " and ".join(claims[kind] for kind in found)
            raise LyakitError(f"The plugins {plugins} both claim the method {part!r}. Remove one.")
        if found:
            return found[0]
        known = [name for kind in kinds for name in registry.names(kind)]
        raise LyakitError(f"{unknown_name('method', part, known)}{registry.broken()}")
    for kind in kinds:
        interface = getattr(lyakit, KINDS[kind][1])
        if issubclass(part if inspect.isclass(part) else type(part), interface):
            return kind
    raise LyakitError(f"A method is a name, (name, options) or an instance, not {part!r}.")


def load_part(kind: str, part: Any, /, **options: Any) -> Any:
    """The part of this kind and name, made with `options`. An instance is returned as it is."""
    part, stated = split_part(part)
    options = stated | options
    if isinstance(part, str):
        return installed().create(kind, part, options)
    if inspect.isclass(part):
        part, options = _made(part, options), {}
    if not isinstance(part, getattr(lyakit, KINDS[kind][1])):
        raise LyakitError(f"A {kind} is a name, (name, options) or an instance, not {part!r}.")
    if options:
        raise LyakitError(f"Options ({', '.join(options)}) go with a {kind}'s name, not an object.")
    return part


def load_geometry(geometry: Any, **options: Any) -> "Geometry":
    """The geometry of this name, made with `options`. An instance is returned as it is.

    Names joined by "+" compose: "clumpy+broad", or "thin-shell+thin-shell".
    """
    name, stated = split_part(geometry)
    if isinstance(name, str) and "+" in name and name not in installed().names("geometry"):
        return lyakit.compose(*map(str.strip, name.split("+")), **stated | options)
    return cast("Geometry", load_part("geometry", geometry, **options))


def load_degrader(degrader: Any, **options: Any) -> "Degrader":
    """The degrader of this name, made with `options`. An instance is returned as it is."""
    return cast("Degrader", load_part("degrader", degrader, **options))


def load_fitter(fitter: Any, **options: Any) -> "Fitter":
    """The fitter of this name, made with `options`. An instance is returned as it is."""
    return cast("Fitter", load_part("fitter", fitter, **options))


def load_estimator(estimator: Any, **options: Any) -> "RedshiftEstimator":
    """The estimator of this name, made with `options`. An instance is returned as it is."""
    return cast("RedshiftEstimator", load_part("estimator", estimator, **options))
