"""`python installer.py PACKAGES PREFIX DOWNLOADS` installs from conda-forge, and prints the pinned packages' builds."""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

import rattler

LINUX = "6.12"  # asked for by kernel headers, which nothing here runs


async def install(packages: dict[str, Any], prefix: Path, downloads: Path) -> list[str]:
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
    await rattler.install(
        [record for record in records if record.name.normalized not in packages["unwanted"]],
        prefix,
        cache_dir=downloads / "packages",
        platform=rattler.Subdir(packages["subdir"]),
        execute_link_scripts=False,
        show_progress=False,
    )
    pinned = {pin.partition("==")[0] for pin in packages["pins"]}
    return sorted(record.file_name for record in records if record.name.normalized in pinned)


if __name__ == "__main__":
    try:
        builds = asyncio.run(install(json.loads(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3])))
    except Exception as error:
        sys.exit(str(error))
    print(*builds, flush=True)
    os._exit(0)  # rattler's threads must not meet an interpreter that is shutting down
