"""Installs a package from conda-forge with py-rattler, by way of the user's conda mirror and proxy."""

import asyncio
import json
import os
import re
from pathlib import Path
from typing import Any

import rattler
import yaml
from rattler import exceptions

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.secrets import hide_passwords

CHANNEL = "conda-forge"

# Where conda and mamba keep their settings. Later ones overrule earlier ones.
_FOLDERS = (
    "/etc/conda",
    "/var/lib/conda",
    "$CONDA_ROOT",
    "$MAMBA_ROOT_PREFIX",
    "$XDG_CONFIG_HOME/conda",
    "~/.config/conda",
    "~/.conda",
    "~",
    "$CONDA_PREFIX",
)
_FILES = (".condarc", "condarc", "condarc.d/*.y*ml", ".mambarc")
_FAULTS = (
    exceptions.GatewayError,
    exceptions.SolverError,
    exceptions.InstallerError,
    exceptions.IoError,
    exceptions.DetectVirtualPackageError,
)
_TOKEN = re.compile(r"/t/[\w-]+")


def install_package(spec: str, target: Path, downloads: Path, prefix: str) -> None:
    """Install it and what it needs in `target`. Their files are told that they are at `prefix`."""
    try:
        settings = _conda_settings()
        channel, config = _channel(settings), _network(settings)
        client = rattler.Client.from_config(config)
    except Exception as error:  # The settings' files may hold anything.
        raise UsageError(
            f"Cannot use your conda settings: {_without_secrets(error)}\n"
            "Correct your .condarc, or pixi's config.toml."
        ) from None

    async def install() -> None:
        gateway = rattler.Gateway.from_config(config, downloads / "index", client, show_progress=True)
        records = await rattler.solve(
            [channel], [spec], gateway, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(
            records, target, downloads / "packages", client=client, alternative_target_prefix=prefix
        )

    try:
        asyncio.run(install())
    except _FAULTS as error:
        raise UsageError(
            f"Cannot install {spec} from {_without_secrets(channel.base_url)}: {_without_secrets(error)}\n"
            "Check the network and the free space. A mirror is read from `channel_alias` in ~/.condarc, "
            "and a proxy from `proxy_servers` there or from HTTPS_PROXY."
        ) from None


def _conda_settings() -> dict[str, Any]:
    folders = (Path(os.path.expandvars(folder)).expanduser() for folder in _FOLDERS)
    paths = [path for folder in folders for pattern in _FILES for path in sorted(folder.glob(pattern))]
    paths += [Path(os.environ.get(name, "")).expanduser() for name in ("CONDARC", "MAMBARC")]
    settings: dict[str, Any] = {}
    for path in filter(Path.is_file, paths):
        try:
            settings |= yaml.safe_load(os.path.expandvars(path.read_text(encoding="utf-8-sig"))) or {}
        except (OSError, ValueError, TypeError, yaml.YAMLError):
            # The parser's message would quote a line, which may hold a password.
            raise UsageError(f"{path} cannot be read as a YAML mapping.") from None
    for name in ("channel_alias", "ssl_verify"):
        if value := os.environ.get(f"CONDA_{name.upper()}"):
            settings[name] = value
    return settings


def _channel(settings: dict[str, Any]) -> rattler.Channel:
    listed = [*(settings.get("channels") or ()), *(settings.get("default_channels") or ())]
    bases = ((settings.get("custom_channels") or {}).get(CHANNEL), settings.get("channel_alias"))
    places = [
        *(settings.get("mirrored_channels") or {}).get(CHANNEL, ()),
        *(settings.get("custom_multichannels") or {}).get(CHANNEL, ()),
        *(url for url in listed if url.rstrip("/").endswith(f"/{CHANNEL}")),
        *(f"{base.rstrip('/')}/{CHANNEL}" for base in bases if base),
        CHANNEL,
    ]
    return rattler.Channel(places[0])


def _network(settings: dict[str, Any]) -> rattler.Config:
    config = rattler.Config.load_from_default_locations("pixi")
    for scheme in ("http", "https"):
        if proxy := (settings.get("proxy_servers") or {}).get(scheme):
            config.set(f"proxy-config.{scheme}", json.dumps(proxy))
    verify = str(settings.get("ssl_verify", ""))
    if verify.lower() in ("false", "no", "off", "0"):
        config.set("tls-no-verify", "true")
    elif verify and (certificates := Path(verify).expanduser()).exists():
        # rattler takes certificates only from the environment.
        os.environ["SSL_CERT_DIR" if certificates.is_dir() else "SSL_CERT_FILE"] = str(certificates)
    return config


def _without_secrets(text: object) -> str:
    return _TOKEN.sub("/t/***", hide_passwords(str(text).strip()))
