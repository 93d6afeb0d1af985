"""Composes a job's options with Hydra, and validates them."""

import difflib
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.initialize import get_gh_backup, restore_gh_from_backup
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from distgraph.errors import DistgraphError
from distgraph.options import Options

_PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel, and beside it in a checkout.
CONFIGS = next(
    path for path in (_PACKAGE / "configs", _PACKAGE.parent / "configs") if path.is_dir()
)
# The folders in configs/ from which a job takes a file each.
GROUPS_OF = {
    "ingest": ("data",),
    "train": ("data", "model", "protocol", "cluster", "experiment"),
    "bench": ("data", "cluster", "scaling"),
}
_DATA_NUMBERS = {"skip_lines", "memory_gb", "events", "nodes", "seed"}
_ANY_GROUP = tuple(dict.fromkeys(chain(*GROUPS_OF.values())))


def compose[Config: Options](
    schema: type[Config], job: str, options: Mapping[str, Any], config_dir: str | None = None
) -> Config:
    """Apply `options`, keyed like `train.epochs`, to the job's files in configs/.

    Only the choice of files goes through Hydra's override grammar. Values are set as they are,
    so that a path or a column name may hold any character.
    """
    # `model={"name": "tgn", ...}` must choose the file too, and not only relabel the default.
    named = {group: options.get(f"{group}.name") for group in GROUPS_OF[job] if job == "train"}
    files = {group: name for group, name in named.items() if name in choices(group, config_dir)}
    tree = compose_files(job, files | dict(options), config_dir)
    tree.pop("sweep", None)
    if "protocol.test_share" in options:  # a file's step would outrank it
        tree.get("protocol", {}).pop("first_test_step", None)
    return validate(schema, {key: options[key] for key in options if key not in _ANY_GROUP}, tree)


def validate[Config: Options](
    schema: type[Config], options: Mapping[str, Any], tree: dict[str, Any] | None = None
) -> Config:
    """Apply `options` to a tree of settings, or to the schema's defaults."""
    tree = tree or {}
    for key, value in options.items():
        _assign(tree, key, value)
    try:
        return schema.model_validate(tree)
    except ValidationError as error:
        raise DistgraphError("\n".join(_explain(schema, one) for one in error.errors())) from None


def compose_files(job: str, options: Mapping[str, Any], config_dir: str | None) -> dict[str, Any]:
    overrides = []
    if config_dir is not None:
        if not Path(config_dir).is_dir():
            raise DistgraphError(f"--config-dir: {config_dir} is no folder.")
        folder = QuotedString(f"file://{Path(config_dir).resolve()}", Quote.single)
        overrides.append(f"hydra.searchpath=[{folder.with_quotes()}]")
    for group in _ANY_GROUP:
        if group in options:
            if group not in GROUPS_OF[job]:
                raise DistgraphError(f"{group} is not an option of {job}. --help lists them.")
            if options[group] not in (known := choices(group, config_dir)):
                raise DistgraphError(
                    f"{group}={options[group]} is unknown. Choose from: {', '.join(known)}."
                )
            overrides.append(f"{group}='{options[group]}'")
    own = {group: _own_file(group, options.get(group), config_dir) for group in GROUPS_OF[job]}
    callers = get_gh_backup()  # the caller may be a Hydra application itself
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(str(CONFIGS), version_base=None):
            tree: Any = OmegaConf.to_container(hydra.compose(job, overrides), resolve=True)
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise DistgraphError(str(error).strip().split("\n\n")[0]) from None
    finally:
        restore_gh_from_backup(callers)
    if file := own["data"]:
        _keep_as_written(tree["data"], file)
    return dict(tree)


def _own_file(group: str, name: str | None, config_dir: str | None) -> Path | None:
    """Return the user's file of that name. Hydra would pass it over for a built-in one."""
    if config_dir is None or not (own := Path(config_dir, group, f"{name}.yaml")).is_file():
        return None
    built_in = CONFIGS / group / own.name
    if built_in.is_file() and built_in.read_bytes() != own.read_bytes():
        raise DistgraphError(f"{own} has the name of a built-in file. Rename it.")
    return own


def _keep_as_written(data: dict[str, Any], file: Path) -> None:
    """YAML makes a number of the id 0x00 or 00123, and of the column 2023.10."""
    parsed: Any = OmegaConf.to_container(OmegaConf.load(file))
    written = yaml.load(file.read_bytes(), yaml.BaseLoader)
    for key in (parsed.keys() & data.keys()) - _DATA_NUMBERS:
        if parsed[key] == data[key]:  # or else another file has the last word
            data[key] = _as_written(data[key], written[key])


def _as_written(value: Any, text: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_written, value, text, strict=True))
    return text if type(value) in (int, float) else value


def choices(group: str, config_dir: str | None = None) -> list[str]:
    folders = [CONFIGS] if config_dir is None else [CONFIGS, Path(config_dir)]
    return sorted({file.stem for folder in folders for file in (folder / group).glob("*.yaml")})


def leaves(schema: type[Options], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Yield every option with its dotted key."""
    for name, field in schema.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Options):
            yield from leaves(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


def _assign(tree: dict[str, Any], key: str, value: Any) -> None:
    *parents, name = key.split(".")
    for parent in parents:
        tree = tree.setdefault(parent, {})
        if not isinstance(tree, dict):
            raise DistgraphError(f"{key} is not an option.")
    tree[name] = value


def _explain(schema: type[Options], error: ErrorDetails) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        value = error["input"]
        while isinstance(value, dict) and value:
            name, value = next(iter(value.items()))
            key += f".{name}"
        known = [name for name, _ in leaves(schema)]
        similar = [name for name in known if name.endswith(f".{key}")]
        similar += difflib.get_close_matches(key, known, 1)
        hint = f"Did you mean {similar[0]}?" if similar else "--help lists them."
        return f"{key} is not an option. {hint}"
    if error["type"] == "missing":
        return f"{key} is required."
    reason = error["msg"].removeprefix("Value error, ")
    if isinstance(error["input"], dict) and error["type"] == "value_error":
        return f"{reason}."
    return f"{key}={error['input']}: {reason[0].lower()}{reason[1:]}."
