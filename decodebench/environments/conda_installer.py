"""`python conda_installer.py PACKAGES DOWNLOADS [PREFIX]` installs from conda-forge, and prints the pinned builds.

Without a prefix, it prints the versions that there are.
"""

import asyncio
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

import rattler

LINUX = "6.12"  # asked for by kernel headers, which nothing here runs


async def versions(packages: dict[str, Any], downloads: Path) -> list[str]:
    gateway = rattler.Gateway(cache_dir=downloads / "index")
    found = await gateway.query(["conda-forge"], [packages["subdir"]], packages["pins"], recursive=False)
    return sorted({str(record.version) for records in found for record in records})


async def install(packages: dict[str, Any], downloads: Path, prefix: Path) -> list[str]:
    system = {"__glibc": packages["glibc"], "__linux": LINUX, "__unix": "0"}
    records = await rattler.solve(
        ["conda-forge"],
        packages["pins"],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        platforms=[packages["subdir"], "noarch"],
        virtual_packages=[
            rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
            for name, version in system.items()
        ],
    )
    names = {re.split("[ =<>!~]", pin)[0] for pin in packages["pins"]}
    pinned = [record for record in records if record.name.normalized in names]
    wanted = [record for record in records if record.name.normalized not in packages["unwanted"]]
    await rattler.install(
        pinned if "*" in packages["unwanted"] else wanted,
        prefix,
        cache_dir=downloads / "packages",
        platform=rattler.Subdir(packages["subdir"]),
        execute_link_scripts=False,
        show_progress=False,
    )
    return sorted(record.file_name for record in pinned)


if __name__ == "__main__":
    try:
        given, downloads, *prefix = json.loads(sys.argv[1]), *map(Path, sys.argv[2:])
        lines = asyncio.run(install(given, downloads, *prefix) if prefix else versions(given, downloads))
    except Exception as error:
        sys.exit(str(error))
    print(*lines, flush=True)
    os._exit(0)  # rattler's threads must not meet an interpreter that is shutting down
