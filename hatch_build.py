"""Fits the dependencies to free-threaded Python, which no environment marker can name.

It acts when that Python installs a clone or a git URL. A wheel or an sdist keeps its builder's list.
"""

import sys
import sysconfig
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


def free_threaded(dependencies: list[str], version: tuple[int, int]) -> list[str]:
    """Those of the dependencies that have wheels for that version of free-threaded Python."""
    others = [each for each in dependencies if not each.startswith(("pygraphviz", "safetensors"))]
    if version < (3, 14):
        return [each for each in others if not each.startswith("llvmlite")]
    return [*others, "safetensors>=0.9.0rc1"]


class Dependencies(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["dependencies"] = self.config["dependencies"]
        if sysconfig.get_config_var("Py_GIL_DISABLED"):
            metadata["dependencies"] = free_threaded(metadata["dependencies"], sys.version_info[:2])
