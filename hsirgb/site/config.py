"""Composing Hydra's groups, a site's own files and the command line's overrides into typed settings."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel

from hsirgb.errors import InputError
from hsirgb.site.artefacts import validating
from hsirgb.site.settings import Settings


def shipped(group: str, name: str) -> str:
    """The text of one of the package's config files."""
    options = {file.name.removesuffix(".yaml"): file for file in (files("hsirgb.conf") / group).iterdir()}
    if name not in options:
        raise InputError(f"there is no {group} named {name}; choose from {', '.join(sorted(options))}")
    return options[name].read_text(encoding="utf-8")


def as_yaml(settings: BaseModel) -> str:
    return OmegaConf.to_yaml(settings.model_dump(mode="json"))


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        node = OmegaConf.to_container(OmegaConf.create(path.read_text(encoding="utf-8-sig", errors="replace")))
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(node, dict):
        raise InputError(f"{path}: expected settings by name, found a list")
    if not node:
        raise InputError(f"{path}: the file has no settings in it")
    return {str(key): value for key, value in node.items()}


def load_settings(own_files: dict[str, Path], overrides: Sequence[str] = ()) -> Settings:
    """`own_files` take the place of the shipped file for their groups."""
    for group, path in own_files.items():
        ConfigStore.instance().store(group=group, name="site", node=read_yaml(path))
    chosen = [f"{group}=site" for group in own_files if not any(o.startswith(f"{group}=") for o in overrides)]
    source = " with ".join(filter(None, [str(own_files.get("plant", "")), " ".join(overrides)])) or "the defaults"
    try:
        with initialize_config_module("hsirgb.conf", version_base="1.3"):
            composed = OmegaConf.to_container(compose("config", [*chosen, *overrides]), resolve=True)
    except (HydraException, OmegaConfBaseException) as error:
        cause = str(error).split("Config search path")[0].split("To append to your config")[0].split("See https")[0]
        raise InputError(f"{source}: {' '.join(cause.split())}") from None
    if isinstance(composed, dict):
        for group, path in own_files.items():  # first on their own, so that a complaint names the right file
            with validating(path if not overrides else f"{path} with {' '.join(overrides)}"):
                Settings.model_fields[group].annotation.model_validate(composed[group])  # type: ignore[union-attr]
    with validating(source):
        return Settings.model_validate(composed)


def for_belt(settings: Settings, name: str, origin: Path) -> Settings:
    """The settings of one of a plant's several belts, as if it were the only one."""
    changes = settings.plant.belts.get(name)
    if changes is None:
        raise InputError(
            f"{origin} has no belt {name} under `belts`; found {', '.join(settings.plant.belts) or 'none'}"
        )
    plain = settings.model_dump(mode="json")
    plain["plant"] |= {"belt": _changed(plain["plant"]["belt"], changes | {"name": name}), "belts": {}}
    with validating(f"{origin}, belt {name}"):
        return Settings.model_validate(plain)


def _changed(base: Any, changes: Any) -> Any:
    """A source of another kind takes none of the old one's fields."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    if changes.get("kind", base.get("kind")) != base.get("kind"):
        return changes
    return base | {key: _changed(base.get(key), value) for key, value in changes.items()}
